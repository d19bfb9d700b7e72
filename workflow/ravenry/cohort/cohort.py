"""The checked cohort: its scans, and the variables and targets that the settings ask for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ravenry.cohort.errors import InputError
from ravenry.cohort.image_files import is_analyze
from ravenry.cohort.own_icv import own_icv
from ravenry.cohort.reading import read_roster
from ravenry.cohort.roster import Roster
from ravenry.cohort.scans import IDS, ROLES, Scan
from ravenry.cohort.sessions import in_order, unordered_people
from ravenry.cohort.tables import column_key
from ravenry.cohort.terms import ICV, Settings, Target
from ravenry.cohort.variables import MOST_CLASSES, Column, Values, may_be_categories
from ravenry.cohort.wording import counted, listing, suggestion

RESERVED_FOLDERS = ("shape", "aligned")
MOST_UNASKED_VALUES = 1_000_000  # in the columns that a target is checked against
USUAL_CONFOUNDS = re.compile(r"(?<![a-z])(age|sex|gender|site|scanner|cent(re|er)|educ)")


@dataclass
class Cohort:
    """The scans of a run, and the values that are analysed.

    `dropped` and `kept` are the names of the scans in the settings `exclude` and `keep`.
    `variables` has the targets, covariates and site, by name. `columns` has every usable column by
    its key, asked for or not, so that a target can be checked for confounding with each. `icv`
    has the table's own intracranial volumes, in mm³.
    """

    roster: Roster
    scans: list[Scan]
    dropped: set[str]
    kept: set[str]
    variables: dict[str, Values] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    columns: dict[str, Values] = field(default_factory=dict)
    icv: dict[str, float] = field(default_factory=dict)

    @property
    def active(self) -> list[Scan]:
        """The scans to process."""
        role = self.roster.role
        return [s for s in self.scans if role in s.inputs and s.name not in self.dropped]


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Add an InputError's problems to the list, and go on."""
    try:
        yield
    except InputError as error:
        problems.extend(error.problems)


def _note(cohort: Cohort, note: str) -> None:
    if note not in cohort.roster.notes:
        cohort.roster.notes.append(note)


def _column(cohort: Cohort, name: str, use: str) -> Column:
    key, roster = column_key(name), cohort.roster
    if key not in roster.columns:
        known = [header for key, header in roster.columns.items() if key not in IDS + ROLES]
        raise InputError(f"Unknown column '{name}', given as {use}. {suggestion(name, known)}")
    if key in roster.repeated:
        raise InputError(f"Several columns are named '{name}'. Rename all but one.")
    column = Column(name, key, cohort.active)
    if not column.texts:
        raise InputError(f"Column '{name}', given as {use}, has no value for any scan.")
    if column.dashed:
        _note(cohort, f"A dash in {name} counts as a missing value: {listing(column.dashed)}.")
    return column


def _folder(name: str, taken: list[Target]) -> str:
    """A safe name for a target's folder, with a number added if it is taken."""
    stem = re.sub(r"[^\w-]+", "_", name).strip("_-")[:60] or "target"
    used = {*RESERVED_FOLDERS, *(target.folder.casefold() for target in taken)}
    options = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(used) + 2))
    return next(option for option in options if option.casefold() not in used)


def _numbers(cohort: Cohort, column: Column, kind: str | None) -> dict[str, float] | None:
    numbers = None if kind == "classification" else column.numbers(required=kind == "regression")
    if numbers and (capped := column.capped_ages()):
        scan, age = next(iter(capped.items()))
        _note(
            cohort, f"In {column.name}, {column.texts[scan]} counts as {age:g}: {listing(capped)}."
        )
    return numbers


def _classes(column: Column, kind: str | None) -> dict[str, str]:
    column.refuse_coded_class()
    if not kind:
        column.refuse_lookalikes()
    return column.classes()


def _add_target(cohort: Cohort, name: str, kind: str | None) -> None:
    """Add a classification or a regression, as `kind` says or else as the values suggest."""
    column = _column(cohort, name, "a target")
    numbers = _numbers(cohort, column, kind)
    distinct = len(set(numbers.values())) if numbers else 0
    if not kind and 2 < distinct <= MOST_CLASSES:
        raise InputError(
            f"Target '{name}' has {distinct} distinct numbers, which may be classes or amounts. "
            f"Say which: --set target_kinds.{name}=classification, or =regression."
        )
    folder = _folder(name, cohort.targets)
    if numbers and distinct > (1 if kind else 2):
        cohort.variables[name] = numbers
        cohort.targets.append(Target(name, folder, "regression"))
    else:
        cohort.variables[name] = classes = _classes(column, kind)
        if len(found := set(classes.values())) == 1:
            dash = " If the dash is a class, write a word for it." if column.dashed else ""
            raise InputError(f"Target '{name}' has only one class, '{found.pop()}'.{dash}")
        cohort.targets.append(Target(name, folder, "classification"))


def _covariate(cohort: Cohort, column: Column, kind: str | None) -> Values:
    numbers = _numbers(cohort, column, kind)
    # In doubt, categories are the safer reading: adjusting for them also removes a linear trend,
    # while adjusting for a trend would leave the effects of categories in.
    if numbers and not kind and may_be_categories(numbers):
        cohort.roster.notes.append(
            f"The few whole numbers of {column.name} count as categories. For an amount, "
            f"--set target_kinds.{column.name}=regression."
        )
    elif numbers:
        return numbers
    return _classes(column, kind)


def _add_covariate(cohort: Cohort, name: str, kind: str | None, fitting: bool) -> None:
    if name == ICV and cohort.roster.role == "t1w":
        return
    column = _column(cohort, name, "a covariate" if fitting else "a covariate of the model")
    values = cohort.variables.get(name) or _covariate(cohort, column, kind)
    cohort.variables[name] = values
    if fitting and len(set(values.values())) == 1:
        raise InputError(f"Covariate '{name}' is the same for every scan. Leave it out.")


def _add_icv(cohort: Cohort) -> None:
    if ICV in cohort.roster.repeated:
        raise InputError(f"Several columns are named '{ICV}'. Rename all but one.")
    cohort.icv = own_icv(cohort.active)
    if not cohort.icv:
        return
    _note(cohort, "The table's icv replaces the measured intracranial volume.")
    # Two methods differ by more than most effects, so a gap is not filled with ours.
    if lacking := [scan.name for scan in cohort.active if scan.name not in cohort.icv]:
        _note(cohort, f"Analyses that adjust for icv leave out {listing(lacking)}, with no value.")


def _check_uses(settings: Settings, problems: list[str]) -> None:
    """Report a column that is given two roles, such as both a target and the site."""
    uses = [(name, "a target") for name in settings["targets"]]
    uses += [(name, "a covariate") for name in settings["covariates"]]
    uses += [(settings["site"], "the site")] if settings["site"] else []
    first: dict[str, str] = {}
    for name, use in uses:
        earlier = first.setdefault(column_key(name), use)
        # One target may be a covariate of the others.
        shared = (earlier, use) == ("a target", "a covariate") and len(settings["targets"]) > 1
        if earlier != use and not shared:
            problems.append(f"Column '{name}' cannot be both {earlier} and {use}.")
        if column_key(name) == ICV and use != "a covariate":
            problems.append(f"'{name}' is reserved for a covariate. Rename it to use it as {use}.")


def _add_variables(cohort: Cohort, settings: Settings, problems: list[str]) -> None:
    _check_uses(settings, problems)
    kinds = {column_key(name): kind for name, kind in settings["target_kinds"].items()}
    fitting = settings["command"] != "predict"
    for name in settings["target_kinds"]:
        if fitting and column_key(name) not in cohort.roster.columns:
            with collecting(problems):
                _column(cohort, name, "a key of target_kinds")
    if cohort.roster.role == "t1w" and ICV in cohort.roster.columns:
        with collecting(problems):
            _add_icv(cohort)
    for name in settings["targets"]:
        with collecting(problems):
            _add_target(cohort, name, kinds.get(column_key(name)))
    for name in settings["covariates"]:
        with collecting(problems):
            _add_covariate(cohort, name, kinds.get(column_key(name)), fitting)
    if site := settings["site"]:
        with collecting(problems):
            column = _column(cohort, site, "the site")
            kind = kinds.get(column_key(site))
            cohort.variables[site] = _classes(column, kind) if fitting else column.classes()


def _add_columns(cohort: Cohort) -> None:
    """Fill `cohort.columns`, without constant columns and those that are IDs or free text."""
    roster, scans = cohort.roster, cohort.active
    unusable = roster.repeated | {*IDS, *ROLES, ICV}
    keys = [key for key in roster.columns if key not in unusable]
    most = max(MOST_UNASKED_VALUES // len(scans), MOST_CLASSES)
    if len(keys) > most:
        roster.notes.append(
            f"Targets are checked for confounding with {most:,} of the {len(keys):,} columns: "
            "those named for age, sex, site or education, and then the first ones."
        )
        keys.sort(key=lambda key: not USUAL_CONFOUNDS.search(key))
    for key in sorted(keys[:most]):
        column = Column(key, key, scans)
        numbers = column.lenient_numbers()
        values: Values = numbers or column.classes()
        if numbers and may_be_categories(numbers):
            values = {scan: f"{number:.15g}" for scan, number in numbers.items()}
        distinct = len(set(values.values()))
        names = distinct == len(values) or distinct > max(MOST_CLASSES, len(values) / 2)
        if distinct > 1 and (values is numbers or not names):
            cohort.columns[key] = values


def _note_analyze_files(cohort: Cohort) -> None:
    images = (path for scan in cohort.active for path in scan.inputs.values())
    if found := [path.name for path in images if is_analyze(path)]:
        cohort.roster.notes.append(
            "The Analyze format does not say left from right. Unless a .mat file of SPM's says "
            f"otherwise, the first voxel is taken to be on the person's right in "
            f"{counted(len(found), 'image')}: {listing(found, 100)}."
        )


def read_cohort(settings: Settings, problems: list[str]) -> Cohort:
    """Read and check the input.

    Faults are added to `problems`, so that the user sees all at once. One that leaves nothing more
    to check raises InputError.
    """
    roster = read_roster(settings, problems)
    dropped, kept, chosen = (
        {scan.name for scan in roster.named(settings[key], key)}
        for key in ("exclude", "keep", "participant_label")
    )
    if both := sorted(dropped & kept):
        problems.append(f"Settings exclude and keep both name {listing(both)}.")
    scans = in_order([s for s in roster.scans if not chosen or s.name in chosen], dropped)
    cohort = Cohort(roster, scans, dropped, kept)
    if unclear := [scan for scan in scans if scan.ambiguous_images and scan.name not in dropped]:
        examples = listing(image.name for image in unclear[0].ambiguous_images)
        problems.append(
            f"Several images could be the scan of {listing(scan.name for scan in unclear)}, such "
            f"as {examples}. Choose by an entity, as in --set bids_filter.acq=mprage."
        )
    elif not cohort.active and not problems:
        cause = "all are excluded" if dropped else f"no {roster.role} image was found"
        if passed_over := next((scan.passed_over for scan in scans if scan.passed_over), None):
            cause = f"{passed_over}. To use such a scan all the same, name it in keep"
        problems.append(f"{settings['input']} has no scan to process: {cause}.")
    _note_analyze_files(cohort)
    if cohort.active:
        _add_variables(cohort, settings, problems)
    if cohort.targets and settings["level"] == "group":
        _add_columns(cohort)
        if people := unordered_people(cohort.active):
            problems.append(
                f"Tests take one scan a person, but the order of the sessions of {listing(people)} "
                "is not clear. Give each an acq_time such as 2021-03-14 or, in a BIDS folder, "
                "choose one with --set bids_filter.ses=NAME. Sessions without dates may instead be "
                "listed from first to last, in the table of scans or in --participants."
            )
    return cohort
