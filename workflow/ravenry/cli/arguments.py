"""The commands and their options. It imports nothing heavy, so that --help is instant."""

import argparse
from typing import NoReturn

from ravenry import __version__
from ravenry.cohort.numbers import whole_number
from ravenry.cohort.wording import suggestion

COMMANDS = {
    "demo": "run the whole pipeline on a generated cohort",
    "run": "from T1 scans to maps, volumes, classification, shapes and a report",
    "shape": "analyse the shapes in your own masks or label images",
    "predict": "apply a saved model to new scans",
    "install-ants": "make the environment that the ants engine needs",
}
EXAMPLES = {
    "demo": ["ravenry demo"],
    "run": [
        "ravenry run scans.tsv results --target diagnosis --covariate age",
        "ravenry run bids results participant --set resolution=2 --dry-run",
        "ravenry run bids results --target group --site scanner -- --profile slurm",
    ],
    "shape": ["ravenry shape masks.tsv results --target diagnosis"],
    "predict": ["ravenry predict results/group/diagnosis/model.npz new.tsv predicted"],
    "install-ants": ["ravenry install-ants"],
}
STATUSES = """exit status:
  0 done   2 a fault in the table or settings; nothing ran
  3 done without some scans   1 anything else"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, examples: list[str], usage: str) -> None:
        epilog = "\n  ".join(["examples:", *examples]) + f"\n\n{STATUSES}"
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(
            prog,
            f"{prog} {usage}",
            description,
            epilog,
            formatter_class=formatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message.rstrip('.')}. See {self.prog} --help.\n")


def _cores(text: str) -> int:
    if not (cores := whole_number(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return cores


def _add_analysis_options(parser: _Parser) -> None:
    add = parser.add_argument
    add(
        "level",
        nargs="?",
        choices=("participant", "group"),
        help="participant stops after the per-scan steps; group, the default, runs everything",
    )
    for flag, key, meaning in (
        ("--target", "targets", "a column to classify or regress"),
        ("--covariate", "covariates", "a column to adjust for; icv is the intracranial volume"),
    ):
        add(flag, dest=key, action="append", metavar="COLUMN", help=f"{meaning} (repeatable)")
    add("--site", metavar="COLUMN", help="the column of scanning sites, to be harmonised")


def _add_cohort_options(parser: _Parser) -> None:
    add = parser.add_argument
    add("--participants", metavar="TABLE", help="more variables for the people in INPUT")
    spellings = ("--participant-label", "--participant_label")  # BIDS Apps use both
    add(*spellings, nargs="+", action="extend", metavar="ID", help="only these people")
    add("--config", metavar="FILE", help="a YAML file of settings")
    add("--dry-run", action="store_true", help="say what would run and why, and change nothing")


def _command_parser(command: str) -> _Parser:
    operands = {"demo": "[OUT]", "predict": "MODEL INPUT OUT"}.get(
        command, "INPUT OUT [participant|group]"
    )
    usage = f"{operands} [options] [-- SNAKEMAKE_ARGUMENTS]"
    description = COMMANDS[command][0].upper() + COMMANDS[command][1:] + "."
    if command == "install-ants":
        parser = _Parser(f"ravenry {command}", description, EXAMPLES[command], "")
        parser.set_defaults(command=command)
        return parser
    parser = _Parser(f"ravenry {command}", description, EXAMPLES[command], usage)
    add = parser.add_argument
    if command == "demo":
        folder = "ravenry-demo"
        add("output", nargs="?", default=folder, metavar="OUT", help=f"by default {folder}")
    else:
        if command == "predict":
            add("model", metavar="MODEL", help="group/<target>/model.npz of an earlier run")
        column = "segmentation" if command == "shape" else "t1w"
        add("input", metavar="INPUT", help=f"a BIDS folder, or a table of participant_id, {column}")
        add("output", metavar="OUT", help="the folder for results; a second run reuses them")
        if command != "predict":
            _add_analysis_options(parser)
        _add_cohort_options(parser)
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting (repeatable)")
    add("--cores", type=_cores, metavar="N", help="how many cores to use (all by default)")
    parser.set_defaults(command=command, config=None, dry_run=False)
    return parser


def _choose_command(words: list[str]) -> str:
    if words and words[0] in COMMANDS:
        return words[0]
    commands = "".join(f"\n  {name:<14}{meaning}" for name, meaning in COMMANDS.items())
    description = f"Brain morphometry from T1 scans.\n\ncommands:{commands}"
    examples = [lines[0] for lines in EXAMPLES.values()]
    parser = _Parser("ravenry", description, examples, "COMMAND ...")
    parser.add_argument("--version", action="version", version=f"ravenry {__version__}")
    if not words:
        parser.exit(2, parser.format_help())
    parser.parse_known_args(words[:1])
    return parser.error(f"unknown command '{words[0]}'. {suggestion(words[0], COMMANDS)}")


def parse(words: list[str]) -> argparse.Namespace:
    """The options, with whatever follows `--` as `snakemake`."""
    split = words.index("--") if "--" in words else len(words)
    parser = _command_parser(_choose_command(words[:split]))
    options, unknown = parser.parse_known_intermixed_args(words[1:split])
    if flags := [word.partition("=")[0] for word in unknown if word.startswith("-")]:
        known = [flag for flag in parser._option_string_actions if flag.startswith("--")]
        parser.error(f"unknown option {flags[0]}. {suggestion(flags[0], known)}")
    if unknown:
        parser.error(f"unexpected argument '{unknown[0]}'")
    options.snakemake = words[split + 1 :]
    return options
