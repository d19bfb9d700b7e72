"""A target's metrics.json, the parts that it is joined from, and its error.json."""

from typing import Annotated, Literal, NamedTuple

from ravenry.cohort.terms import IcvSource
from ravenry.outputs.result import IF_ANY, Interval, Result

METRICS_FORMAT = 1
type Kind = Literal["classification", "regression"]
Figure = Annotated[float | None, IF_ANY]
FigureInterval = Annotated[Interval | None, IF_ANY]


class GroupSize(Result):
    people: int
    scans: int


class Sample(Result):
    """Who was analysed. A regression has no `classes`; `covariates` are the prediction's."""

    format_version: int = METRICS_FORMAT
    target: str
    kind: Kind
    classes: list[str]
    positive_class: str | None
    people: int
    scans: int
    groups: dict[str, GroupSize]
    covariates: list[str]
    site: str | None
    sites: list[str]
    icv_source: Annotated[IcvSource | None, IF_ANY] = None


class Estimate(NamedTuple):
    value: float
    interval: Interval


class Accuracy(Result):
    """Cross-validated figures with their 95% intervals: those of classes, or those of values."""

    recall: Annotated[dict[str, float] | None, IF_ANY] = None
    balanced_accuracy: Figure = None
    balanced_accuracy_interval: FigureInterval = None
    auc: Figure = None
    auc_interval: FigureInterval = None
    sensitivity: Figure = None
    sensitivity_interval: FigureInterval = None
    specificity: Figure = None
    specificity_interval: FigureInterval = None
    mae: Figure = None
    mae_interval: FigureInterval = None
    rmse: Figure = None
    rmse_interval: FigureInterval = None
    r: Figure = None
    r_interval: FigureInterval = None
    r2: Figure = None
    r2_interval: FigureInterval = None

    def has(self, name: str) -> bool:
        return getattr(self, name) is not None

    def estimate(self, name: str) -> Estimate:
        return Estimate(getattr(self, name), getattr(self, f"{name}_interval"))


class Baselines(Result):
    """Simpler models on the same folds. `head_size` needs everyone's intracranial volume."""

    head_size: Accuracy | None
    linear_voxels: Accuracy


class Performance(Accuracy):
    """`per_repeat` has each repeat's main figure. `chance_mae` is that of guessing the median."""

    per_repeat: list[float]
    baselines: Baselines
    chance_mae: Figure = None


class AccuracyTest(Result):
    """The main figure of one round of folds, and its mean over the permutations."""

    statistic: float
    permutations: int
    null_mean: float


class Validation(Result):
    """The cross-validation as it ran, and the candidates that its inner folds chose from."""

    scheme: str
    folds: int
    repeats: int
    inner_folds: int
    feature_counts: list[int]
    costs: list[float]
    kernel_widths: list[float]


class DifferenceMap(Result):
    contrast: str
    file: str


class Hyperparameters(Result):
    """What the model of all scans chose. A `feature_count` of 0 means the bilateral cells."""

    contrast: str
    feature_count: int
    cost: float
    kernel_width: float


class Training(Result):
    """Whether the prediction beats chance, how it was validated, and what the final model is."""

    accuracy_p_value: float | None
    accuracy_test: AccuracyTest | None
    beats_chance: bool
    validation: Validation
    difference_maps: list[DifferenceMap]
    chosen: list[Hyperparameters]


class Prediction(Training, Performance, Sample):
    """The prediction step's part.

    It removed the effect of the columns `adjusted_for` in full. `preparations` has each scan's
    kind of input.
    """

    adjusted_for: list[str]
    preparations: list[str]
    notes: list[str]


class SplitTest(Result):
    """One contrast's p-values on held-out people, and the KFDA's tuned `sigma` and `mu`."""

    groups: tuple[str, str]
    n_train: int
    n_test: int
    distance: float
    flda_permutation: float
    flda_bootstrap: float
    kfda_permutation: float
    kfda_bootstrap: float
    sigma: float
    mu: float


class SplitTests(Result):
    split_tests: list[SplitTest] | None
    split_tests_reason: Annotated[str | None, IF_ANY] = None


class KfdaTest(Result):
    """`session` tells which scan of each person was tested: the first or the last."""

    statistic: float
    permutations: int
    people: int
    session: str
    covariates: list[str]


class TotalTest(Result):
    """`slope` is in mm³ for the second class or a unit of the target; more classes have none."""

    p_value: float
    slope: float | None


class Totals(Result):
    """The tests of the total volumes of grey and white matter."""

    covariates: list[str]
    tissues: dict[str, TotalTest]


class _WholeBrainTest(Result):
    p_value: float
    test: KfdaTest
    totals: Annotated[Totals | None, IF_ANY] = None


class Kfda(SplitTests, _WholeBrainTest):
    """The kfda step's part: the whole-brain test, and the split-sample tests."""


class TissueExtent(Result):
    """By each correction, a tissue's smallest p-value and its significant volume."""

    max_t_p: float
    tfce_p: float
    max_t_mm3: float
    tfce_mm3: float


class Voxelwise(Result):
    """The voxelwise step's part. `smoothing` is the FWHM in mm."""

    permutations: int
    smoothing: float
    statistic: Literal["t", "F"]
    covariates: list[str]
    tissues: dict[str, TissueExtent]


class Confound(Result):
    """Another variable, and the share of the target's variance that it has `explained`."""

    column: str
    kind: Literal["site", "covariate"]
    p_value: float
    explained: float
    confounded: bool
    adjusted_in_prediction: Annotated[bool | None, IF_ANY] = None


class LeftOut(Result):
    scan: str
    reason: str


class Metrics(Training, Kfda, Performance, Sample):
    """A target's metrics.json."""

    voxelwise: Voxelwise | None
    confounds: list[Confound]
    left_out: list[LeftOut]
    notes: list[str]


class AnalysisError(Result):
    """A target's error.json. Any results beside it are those of an earlier run."""

    problems: list[str]
