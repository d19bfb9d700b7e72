import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from ravenry.outputs.jobs import ScanJob
from ravenry.outputs.layout import Layout
from ravenry.report import qc_picture as qc_stage

LAYERS = ("head", "mask", "gm", "wm", "csf", "warped", "template", "template_wm", "ravens_gm")
SHAPES = {"sagittal": (92, 104), "coronal": (92, 88), "axial": (104, 88)}


def slices_with(layer):
    """All black, but for a square in the left half of one layer's axial slice."""
    slices = {
        f"{view}_{name}": np.zeros(shape, np.uint8)
        for view, shape in SHAPES.items()
        for name in LAYERS
    }
    slices[f"axial_{layer}"][30:60, 10:40] = 255
    return slices


@pytest.mark.parametrize(
    ("layer", "panel", "colour"),
    [
        ("mask", (0, 0), qc_stage.YELLOW),
        ("gm", (0, 1), qc_stage.ORANGE),
        ("csf", (0, 1), qc_stage.BLUE),
        ("template", (1, 0), qc_stage.YELLOW),
        ("template_wm", (1, 0), qc_stage.BLUE),
        ("ravens_gm", (1, 1), qc_stage.DENSITY_RAMP[-1]),
    ],
)
def test_a_layer_is_drawn_in_its_panel_and_colour_and_on_its_own_side(layer, panel, colour):
    blank = {name: 0 * image for name, image in slices_with(layer).items()}
    change = np.asarray(qc_stage.draw(slices_with(layer)), int) - np.asarray(qc_stage.draw(blank))
    rows, columns = np.nonzero(change.any(axis=2))
    height, width = np.array(change.shape[:2]) // 2
    assert {*zip(rows // height, columns // width, strict=True)} == {panel}
    across = (columns % width - qc_stage.MARGIN) / qc_stage.PANEL_WIDTH * 280 - (104 + 88)
    assert (across.min(), across.max()) == pytest.approx((10, 40), abs=1.5)
    brightest = change[rows, columns].max(axis=0)
    wanted = np.array(ImageColor.getrgb(colour))
    assert brightest / brightest.max() == pytest.approx(wanted / wanted.max(), abs=0.02)


def test_the_stage_writes_a_picture(tmp_path):
    job = ScanJob("sub-01", {}, {}, Layout(tmp_path, "space"))
    job.files.work.mkdir(parents=True)
    np.savez(job.files.qc_slices, **slices_with("head"))
    qc_stage.run(job)
    with Image.open(job.files.qc_picture) as picture:
        assert (picture.format, picture.width) == ("JPEG", 1568)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("qc_stage", {"matplotlib", "pandas", "scipy"}),
        ("summary", {"matplotlib", "sklearn"}),
    ],
)
def test_light_modules_stay_light(module, heavy):
    code = f"import sys, ravenry.report.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
