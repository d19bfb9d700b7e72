"""The cohort stage that analyses one target: do the groups differ, how well, and where."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ravenry.cohort.terms import ICV, Settings, Target
from ravenry.cohort.wording import listing
from ravenry.features.space import FeatureSpace
from ravenry.features.store import FeatureStore, read_store
from ravenry.imaging.compiled import use_threads
from ravenry.imaging.template import load_atlas, load_template
from ravenry.imaging.template_sources import template_digest
from ravenry.inference.association import confounds
from ravenry.inference.design import Design, prediction_design, testing_design
from ravenry.inference.peaks import RegionNames
from ravenry.inference.permutations import SIGNIFICANT
from ravenry.learning import baselines, metrics
from ravenry.learning.classifier import coarse_features
from ravenry.learning.confounds import has_confounds, small_sites
from ravenry.learning.kfda import regional_kfda_test
from ravenry.learning.model import Model, provenance
from ravenry.learning.novelty import Novelty
from ravenry.learning.preparation import preparation
from ravenry.learning.relabelling import too_few_relabellings
from ravenry.learning.split_tests import split_results
from ravenry.learning.tables import score_columns
from ravenry.learning.validation import Procedure, Repeat, most_threads
from ravenry.outputs.analysis_files import METRICS_FORMAT
from ravenry.outputs.files import replacing, write_json, write_table
from ravenry.outputs.jobs import Study
from ravenry.steps.maps import MapWriter

type Result = dict[str, Any]


def run(study: Study, target: Target) -> None:
    """Write the target's folder. Raises InputError where the target cannot be analysed."""
    use_threads(min(study.threads, most_threads(len(study.scans))))
    # Threads share out whole folds, so that no sum's order depends on their number.
    with threadpool_limits(1):
        _analyse(study, target)


def _analyse(study: Study, target: Target) -> None:
    settings, files = study.settings, study.layout.target(target.folder)
    design = prediction_design(study, target)
    tested = testing_design(study, target, icv=settings["tests"]["adjust_for_icv"])
    template = load_template(study.layout.template)
    maps = MapWriter(
        FeatureSpace.of(template, settings), RegionNames(load_atlas(study.layout.template)), files
    )
    cohort = _cohort(design, target, settings)
    preparations = [preparation(study.layout.scan(scan)) for scan in design.scans]
    about = cohort | provenance(settings, template_digest(settings["template"]))
    about |= {"coding": design.coding, "preparations": sorted(set(preparations))}
    about["covariate_ranges"] = _covariate_ranges(study, design)
    result: Result = {"format_version": METRICS_FORMAT, **cohort}
    result |= _learn(study, design, tested, maps, about)
    result["voxelwise"] = None
    if settings["tests"]["voxelwise_permutations"]:
        paths = [study.layout.scan(scan).features for scan in tested.scans]
        result["voxelwise"] = maps.voxelwise(paths, tested, settings)
    result["confounds"] = _confounds(study, target, design, preparations)
    result["left_out"] = [{"scan": scan, "reason": why} for scan, why in design.left_out.items()]
    result["notes"] = _notes(study, design, tested, result["validation"])
    write_json(files.metrics, result)


def _learn(study: Study, design: Design, tested: Design, maps: MapWriter, about: Result) -> Result:
    """All that needs the whole cohort's features at hand."""
    settings, files = study.settings, maps.files
    paths = [study.layout.scan(scan).features for scan in design.scans]
    # Apart, so that one step's settings do not change another's draws.
    folds, intervals, relabelled, final = np.random.default_rng(settings["seed"]).spawn(4)
    space = maps.space
    with read_store(paths, files.scratch("features"), space.coarse_count, space.cells) as store:
        procedure = Procedure.of(store, design, settings["learning"])
        repeats = procedure.repeats(design, folds)
        scores = procedure.out_of_fold(repeats)
        figures = metrics.summary(design, scores.mean(axis=0), intervals)
        result = figures | {"per_repeat": [metrics.main_figure(design, each) for each in scores]}
        result |= _baselines(study, procedure, repeats, intervals)
        group_test, test_null = _group_test(store, space, design, tested, settings)
        result |= group_test
        accuracy_test, accuracy_null = _accuracy_test(
            procedure, design, _rows(design, tested), scores[0], result, settings, relabelled
        )
        result |= accuracy_test | _validation(procedure)
        about = about | {
            "cross_validation": figures,
            "beats_chance": result["beats_chance"],
            "calibration": metrics.calibration(design, scores),
        }
        result |= _final_model(procedure, design, maps, about, final)
    with replacing(files.nulls) as partial:
        np.savez(partial, test=test_null, accuracy=accuracy_null)
    table = study.scans.loc[list(design.scans), ["participant_id", "session_id"]]
    table["observed"] = np.array(design.classes)[design.y] if design.classes else design.y
    columns = score_columns(scores.mean(axis=0), design.classes, list(design.scans))
    write_table(files.predictions, table.join(columns))
    return result


def _final_model(
    procedure: Procedure, design: Design, maps: MapWriter, about: Result, rng: np.random.Generator
) -> Result:
    tasks, fits = procedure.fit(design, rng)
    regressors = tasks[0].confounds.coding if tasks[0].confounds else None
    machines = [fit.machine for fit in fits]
    Model(about, machines, regressors, Novelty.of(procedure.store)).save(maps.files.model)
    contrasts = list(design.classes[-len(fits) :]) or [about["target"]]
    return {
        "difference_maps": maps.differences(procedure.store, contrasts, tasks, fits),
        "chosen": [
            {"contrast": contrast} | {name: getattr(fit, name) for name in fit.SETTINGS}
            for contrast, fit in zip(contrasts, fits, strict=True)
        ],
    }


def _cohort(design: Design, target: Target, settings: Settings) -> Result:
    of_people = design.y[design.first_rows]
    return {
        "target": target.column,
        "kind": target.kind,
        "classes": list(design.classes),
        "positive_class": design.classes[1] if len(design.classes) == 2 else None,
        "people": len(of_people),
        "scans": len(design),
        "groups": {
            name: {
                "people": int(np.sum(of_people == index)),
                "scans": int(np.sum(design.y == index)),
            }
            for index, name in enumerate(design.classes)
        },
        "covariates": list(design.coding),
        "site": settings["site"],
        "sites": list(design.site_names),
    }


def _covariate_ranges(study: Study, design: Design) -> Result:
    numbers = [name for name, levels in design.coding.items() if levels is None]
    values = study.variables.loc[list(design.scans)]
    return {name: [float(values[name].min()), float(values[name].max())] for name in numbers}


def _validation(procedure: Procedure) -> Result:
    scheme = vars(procedure.scheme).copy()
    return {"validation": {"scheme": scheme.pop("name"), **scheme, **vars(procedure.search)}}


def _baselines(
    study: Study, procedure: Procedure, repeats: list[Repeat], rng: np.random.Generator
) -> Result:
    design = repeats[0][0]
    scorers = {"linear_voxels": baselines.linear_voxels(procedure.store.gram())}
    volumes = study.variables.reindex(index=list(design.scans), columns=[ICV])[ICV]
    if volumes.notna().all():
        scorers["head_size"] = baselines.head_size(volumes.to_numpy(float))
    rivals = {
        name: metrics.summary(design, procedure.out_of_fold(repeats, scorer).mean(axis=0), rng)
        for name, scorer in scorers.items()
    }
    result: Result = {"baselines": {"head_size": None} | rivals}
    if not design.classes:
        guesses = procedure.out_of_fold(repeats, baselines.chance_scores).mean(axis=0)
        result["chance_mae"] = metrics.main_figure(design, guesses)
    return result


def _rows(design: Design, tested: Design) -> np.ndarray:
    return np.flatnonzero(np.isin(design.scans, tested.scans))


def _group_test(
    store: FeatureStore, space: FeatureSpace, design: Design, tested: Design, settings: Settings
) -> tuple[Result, np.ndarray]:
    values = coarse_features(store, _rows(design, tested), tested)
    gram, regions = (values @ values.T).astype(float), space.coarse_regions()
    parts = (values[:, regions == region] for region in np.unique(regions))
    options = {"permutations": settings["tests"]["permutations"], "seed": settings["seed"]}
    test = regional_kfda_test(gram, (part @ part.T for part in parts), tested, **options)
    result: Result = {
        "p_value": test.p_value,
        "test": {
            "statistic": test.statistic,
            "permutations": len(test.null),
            "people": len(tested),
            "session": settings["tests"]["session"],
            "covariates": list(tested.coding),
        },
    }
    return result | split_results(gram, tested, **options), test.null


def _accuracy_test(
    procedure: Procedure,
    design: Design,
    rows: np.ndarray,
    scores: np.ndarray,
    figures: Result,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Result, np.ndarray]:
    count = settings["learning"]["permutations"]
    if not count:
        # After an adjustment, only relabelling tells what chance is. An interval alone is too
        # narrow, since it leaves out the luck of the training sets.
        plausible = not has_confounds(design) and figures["p_value"] <= SIGNIFICANT
        beats = plausible and (
            figures["balanced_accuracy_interval"][0] > 1 / len(design.classes)
            if design.classes
            else figures["mae_interval"][1] < figures["chance_mae"]
        )
        return {"accuracy_p_value": None, "accuracy_test": None, "beats_chance": beats}, np.empty(0)
    test = procedure.permutation_test(design, rows, scores, count, rng)
    null = np.abs(test.null)
    described = {"statistic": abs(test.statistic), "permutations": count, "null_mean": null.mean()}
    return {
        "accuracy_p_value": test.p_value,
        "accuracy_test": described,
        "beats_chance": test.p_value <= SIGNIFICANT,
    }, null


def _confounds(
    study: Study, target: Target, design: Design, preparations: list[str]
) -> list[Result]:
    partly = small_sites(design) or study.settings["learning"]["validation"] == "leave-site-out"
    adjusted = [*design.coding, *([] if partly else [study.settings["site"]])]
    inputs = {"the kind of input (whole head, stripped, given labels)": preparations}
    return [
        found | {"adjusted_in_prediction": found["column"] in adjusted}
        for found in confounds(study, target, design, inputs)
    ]


def _notes(study: Study, design: Design, tested: Design, validation: Result) -> list[str]:
    notes = list(dict.fromkeys([*design.notes, *tested.notes]))
    asked, used = study.settings["learning"]["folds"], validation["folds"]
    if validation["scheme"] == "folds" and used < asked:
        notes.append(f"There are too few people for {asked} folds, so {used} were used.")
    if validation["scheme"] == "leave-site-out":
        notes.append("A held-out site is unseen in training, so its scans are not harmonised.")
    if small := small_sites(design):
        notes.append(
            f"Too few people were scanned at {listing(small)} to harmonise them in every fold, "
            "so the prediction may draw on the site there."
        )
    if not study.settings["learning"]["permutations"]:
        if has_confounds(design):
            notes.append(
                "With covariates or sites, only permutations tell whether the prediction beats "
                "chance. Set learning.permutations above 0."
            )
    elif too_few_relabellings(design.take(_rows(design, tested))):
        notes.append(
            "The accuracy cannot be tested against chance: the covariates, the sites or the small "
            "number of people leave almost no other way to assign the target."
        )
    return notes
