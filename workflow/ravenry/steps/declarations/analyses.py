"""The steps of each analysis, and the report."""

from ravenry.outputs.layout import TISSUES
from ravenry.steps.step import Setup, Step

# Who is analysed, and what is adjusted for.
DESIGN = ("covariates", "site", "seed", "tests.session")
# Of each repeat or permutation of the folds, in CPU seconds: fixed, for each scan and each pair.
ROUND_SECONDS = (0.2, 0.004, 2.2e-5)


def _of_maps(setup: Setup) -> bool:
    return setup.command == "run" and setup.group_level


def _of_shapes(setup: Setup) -> bool:
    return bool(setup.structures) and setup.group_level


def _prediction_seconds(setup: Setup) -> float:
    learning = setup.settings["learning"]
    each = sum(seconds * setup.size**power for power, seconds in enumerate(ROUND_SECONDS))
    return 5 + setup.size / 10 + (learning["repeats"] + learning["permutations"]) * each


ANALYSIS_STEPS = (
    Step(
        name="prediction",
        scope="analysis",
        function="ravenry.steps.prediction:run",
        files=lambda setup, target: {
            "predictions": (f := setup.layout.target(target)).predictions,
            "model": f.model,
            "differences": [f.difference(), *map(f.tissue_difference, TISSUES)],
            "peaks": f.peaks,
        },
        more_files=lambda setup, target: [
            setup.layout.target(target).folder / "difference_class-*"
        ],
        reads=("template", "atlas.labels", "tables.record", "features.features"),
        settings=(
            *DESIGN,
            "learning",
            "tests",
            "resolution",
            "template",
            "registration",
            "features",
        ),
        sources=("variables", "columns"),
        when=_of_maps,
        memory=lambda setup: min(2000 + 2 * setup.size, 4000 + setup.size / 2),
        minutes=lambda setup: 15 + (setup.size / 50) ** 2,
        threads=16,
        seconds=_prediction_seconds,
        shown=("predictions", "peaks"),
    ),
)
REPORT = Step(
    name="report",
    scope="cohort",
    function="ravenry.steps.report:run",
    files=lambda setup, _: {"page": setup.layout.report},
    more_files=lambda setup, _: [setup.layout.figures / "results" / "*.*"],
    reads=("template", "atlas.labels", "tables", "predict", "prediction"),
    settings=(
        *("command", "level", "synthetic", "covariates", "site", "seed", "resolution"),
        *("template", "registration", "features", "learning", "tests", "shape"),
    ),
    sources=("variables", "page"),
    when=lambda setup: setup.group_level,
    minutes=15,
    seconds=lambda setup: 3 + setup.size / 100,
    shown=("page",),
)
