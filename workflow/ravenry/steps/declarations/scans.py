"""The steps for the template and for each scan."""

from collections.abc import Callable

from ravenry.cohort.algorithms import ENGINES
from ravenry.cohort.terms import TEMPLATE_FILES
from ravenry.outputs.layout import TEMPLATE_LAYERS, TISSUES, ScanFiles, sidecar
from ravenry.shape.results import gifti_surface
from ravenry.steps.step import Files, Setup, Step


def of_scan(files: Callable[[ScanFiles], Files]) -> Callable[[Setup, str], Files]:
    return lambda setup, scan: files(setup.layout.scan(scan))


def by_voxels(fixed: float, at_1_mm: float) -> Callable[[Setup], float]:
    """A cost with a part that follows the number of voxels in the template's grid."""
    return lambda setup: fixed + at_1_mm / setup.settings["resolution"] ** 3


def has_t1(setup: Setup) -> bool:
    return setup.command != "shape"


def _by_ants(setup: Setup) -> bool:
    return setup.settings["registration"]["engine"] == "ants"


TEMPLATE_STEPS = (
    Step(
        name="template",
        scope="template",
        function="ravenry.steps.template:run",
        files=lambda setup, _: {
            "layers": [setup.layout.template / f"{layer}.npy" for layer in TEMPLATE_LAYERS],
            "grid": setup.layout.template / "template.json",
        },
        settings=tuple(f"template.{key}" for key in TEMPLATE_FILES),
        sources=("template",),
        when=has_t1,
        memory=1500,
        seconds=3,
    ),
    Step(
        name="atlas",
        scope="template",
        function="ravenry.steps.atlas:run",
        files=lambda setup, _: {
            "labels": [setup.layout.template / name for name in ("atlas.npy", "atlas.json")],
            "names": setup.layout.atlas_names,
            "images": list(setup.layout.template_images.values()),
            "sidecars": list(map(sidecar, setup.layout.template_images.values())),
        },
        reads=("template",),
        settings=("template",),
        sources=("atlas",),
        when=has_t1,
        memory=1500,
    ),
)
SCAN_STEPS = (
    Step(
        name="anatomy",
        scope="scan",
        function="ravenry.steps.anatomy:run",
        files=of_scan(
            lambda f: {
                "tissues": [f.brain_mask, *map(f.probseg, TISSUES), f.corrected],
                "head_slices": f.head_slices,
            }
        ),
        reads=("template",),
        images=("t1w", "brain_mask", "tissues", "lesion_mask"),
        algorithms=("anatomy",),
        when=has_t1,
        minutes=5,
        threads=4,
        seconds=by_voxels(2.7, 0.8),
        megabytes=by_voxels(1, 5),
    ),
    Step(
        name="register",
        scope="scan",
        function="ravenry.steps.register:run",
        files=of_scan(lambda f: {"to_template": f.to_template, "from_template": f.from_template}),
        reads=("template", "anatomy.tissues"),
        settings=("resolution", "registration", "template.name"),
        images=("lesion_mask",),
        sources=("ants",),
        algorithms=ENGINES,
        when=has_t1,
        memory=lambda setup: 3500 if _by_ants(setup) else 2000,
        minutes=lambda setup: 45 if _by_ants(setup) else 5,
        threads=4,
        seconds=lambda setup: (by_voxels(10, 280) if _by_ants(setup) else by_voxels(2.8, 2.5))(
            setup
        ),
        megabytes=by_voxels(14, 2),
    ),
    Step(
        name="measure",
        scope="scan",
        function="ravenry.steps.measure:run",
        files=of_scan(
            lambda f: {
                "ravens": list(map(f.ravens, TISSUES)),
                "warped": f.warped,
                "sidecar": sidecar(f.warped),
                "labels": f.atlas,
                "qc_slices": f.qc_slices,
            }
        ),
        reads=("template", "atlas.labels", "anatomy", "register"),
        settings=("resolution",),
        algorithms=("ravens",),
        when=has_t1,
        minutes=5,
        threads=4,
        seconds=by_voxels(1.4, 2),
        megabytes=by_voxels(1, 12),
    ),
    Step(
        name="features",
        scope="scan",
        function="ravenry.steps.features:run",
        files=of_scan(lambda f: {"features": f.features, "qc_picture": f.qc_picture}),
        reads=("template", "measure.ravens", "measure.qc_slices"),
        settings=("resolution", "features"),
        algorithms=("features",),
        when=has_t1,
        memory=1000,
        minutes=2,
        seconds=by_voxels(0.4, 0.4),
        megabytes=4,
    ),
    Step(
        name="fit",
        scope="scan",
        function="ravenry.steps.fit:run",
        files=lambda setup, scan: {
            "surfaces": list(map(setup.layout.scan(scan).surface, setup.structures)),
            "gifti": [gifti_surface(setup.layout.scan(scan).surface(s)) for s in setup.structures],
            "coefficients": list(map(setup.layout.scan(scan).coefficients, setup.structures)),
            "fits": setup.layout.scan(scan).record("shape"),
        },
        reads=lambda setup: () if setup.own_masks else ("measure.labels",),
        settings=("shape.fit_degree", "shape.structures", "shape.source"),
        images=("segmentation",),
        when=lambda setup: bool(setup.structures),
        memory=1500,
        minutes=30,
        seconds=0.3,
        megabytes=0.5,
        batched=True,
    ),
)
