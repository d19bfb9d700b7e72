import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from ravenry.imaging.io import write_image
from ravenry.imaging.rebin import rebin
from ravenry.imaging.template import save_template
from ravenry.outputs.jobs import ScanJob
from ravenry.outputs.layout import TISSUES, Layout
from ravenry.report import qc_picture
from ravenry.steps import features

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
        ("mask", (0, 0), qc_picture.YELLOW),
        ("gm", (0, 1), qc_picture.ORANGE),
        ("csf", (0, 1), qc_picture.BLUE),
        ("template", (1, 0), qc_picture.YELLOW),
        ("template_wm", (1, 0), qc_picture.BLUE),
        ("ravens_gm", (1, 1), qc_picture.DENSITY_RAMP[-1]),
    ],
)
def test_a_layer_is_drawn_in_its_panel_and_colour_and_on_its_own_side(layer, panel, colour):
    blank = {name: 0 * image for name, image in slices_with(layer).items()}
    change = np.asarray(qc_picture.draw(slices_with(layer)), int) - np.asarray(
        qc_picture.draw(blank)
    )
    rows, columns = np.nonzero(change.any(axis=2))
    height, width = np.array(change.shape[:2]) // 2
    assert {*zip(rows // height, columns // width, strict=True)} == {panel}
    across = (columns % width - qc_picture.MARGIN) / qc_picture.PANEL_WIDTH * 280 - (104 + 88)
    assert (across.min(), across.max()) == pytest.approx((10, 40), abs=1.5)
    brightest = change[rows, columns].max(axis=0)
    wanted = np.array(ImageColor.getrgb(colour))
    assert brightest / brightest.max() == pytest.approx(wanted / wanted.max(), abs=0.02)


def test_the_features_step_writes_the_picture(template, tmp_path):
    settings = {"resolution": 8, "features": {"resolution": 8, "wavelet": "db2", "levels": 2}}
    job = ScanJob("sub-01", {}, settings, Layout(tmp_path, "space"))
    save_template(template, job.layout.template)
    for tissue in TISSUES:
        write_image(job.files.ravens(tissue), rebin(template.gm, template.grid.at(8)))
    job.files.work.mkdir(parents=True)
    np.savez(job.files.qc_slices, **slices_with("head"))
    features.run(job)
    with Image.open(job.files.qc_picture) as picture:
        assert (picture.format, picture.width) == ("JPEG", 1568)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("qc_picture", {"matplotlib", "pandas", "scipy"}),
        ("summary", {"matplotlib", "sklearn"}),
    ],
)
def test_light_modules_stay_light(module, heavy):
    code = f"import sys, ravenry.report.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
