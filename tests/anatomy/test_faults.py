"""Faults are planted in a scan whose rough warp is known, so that few of them need aligning."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from ravenry.anatomy.conform import conform
from ravenry.anatomy.faults import fault_figures
from ravenry.anatomy.quality import failures, outliers
from ravenry.anatomy.repairs import repair
from ravenry.anatomy.slices import head_views
from ravenry.imaging.filters import coarsen
from ravenry.imaging.io import read_image
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres
from ravenry.imaging.synthetic import synthetic_scan
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume
from ravenry.registration.affine import align
from ravenry.registration.rough import rough_warp
from ravenry.registration.transform import Warp


@dataclass
class Subject:
    scan: Volume
    warp: Warp
    template: Template
    stripped: bool

    @classmethod
    def of(cls, scan, template, stripped):
        scan = conform(scan)
        small = coarsen(scan, 2.0)
        warp = rough_warp(small, template, align(small, template).affine)
        return cls(scan, warp, template, stripped)

    def prior(self, layer):
        return self.warp.inverse(self.scan.grid, 6.0).pull(layer, self.scan.grid).data

    def white(self, rank=50):
        return np.percentile(self.scan.data[self.prior(self.template.wm) > 0.9], rank)

    def figures(self, data=None):
        scan = self.scan if data is None else self.scan.with_data(np.float32(data))
        return fault_figures(scan, self.warp, self.template, self.stripped)


def verdict(figures):
    if reasons := failures(figures):
        return f"excluded: {reasons[0]}"
    flags = outliers(pd.DataFrame([figures]))
    return f"flagged: {flags['0']}" if flags else "ok"


@pytest.fixture(scope="module")
def head(real_data, template):
    return Subject.of(read_image(real_data / "ixi/IXI015_T1w.nii.gz"), template, False)


@pytest.fixture(scope="module", params=["synthetic", "real"])
def subject(request, template):
    if request.param == "real":
        return request.getfixturevalue("head")
    return Subject.of(synthetic_scan(template, 3), template, True)


def test_a_sound_scan_is_ok_and_is_not_repaired(subject):
    assert verdict(subject.figures()) == "ok"
    repaired, notes = repair(subject.scan)
    assert repaired.data is subject.scan.data
    assert not notes


def test_noise_is_neither_motion_nor_an_mp2rage_background(subject):
    data, rng = subject.scan.data, np.random.default_rng(0)
    noise = rng.normal(0, subject.white(), (2, *data.shape))
    assert verdict(subject.figures(np.abs(data + 0.04 * noise[0]) * (data > 0))) == "ok"
    assert not repair(subject.scan.with_data(np.hypot(data + noise[0] / 8, noise[1] / 8)))[1]


def test_a_cap_counts_only_where_it_reaches_the_brain(subject):
    data, brain = subject.scan.data, subject.prior(subject.template.depth) > 4
    cap = subject.white(30)
    figures = subject.figures(np.minimum(data, cap))
    assert figures["capped"] == pytest.approx(np.mean(data[brain] >= cap), rel=0.1)
    assert verdict(figures).startswith("excluded: its intensities are capped")
    assert verdict(subject.figures(np.minimum(data, 1.1 * subject.white(99)))) == "ok"


@pytest.mark.parametrize("axis", range(3))
def test_missing_or_blank_slices_exclude_a_scan(subject, axis):
    data = subject.scan.data
    first = int(ndimage.center_of_mass(subject.prior(subject.template.wm))[axis]) + 7
    slab = (slice(None),) * axis + (slice(first, first + 5),)
    blank = data.copy()
    blank[slab] = 0
    for faulty in (np.delete(data, slab[-1], axis), blank):
        assert verdict(subject.figures(faulty)).startswith("excluded: slices are missing")


def shaken(data, degrees):
    """The fine detail along y is from two other poses."""
    spectrum, frequencies = np.fft.fft(data, axis=1), np.fft.fftfreq(data.shape[1])
    for lines, plane in ((frequencies > 0.05, (0, 1)), (frequencies < -0.05, (1, 2))):
        turned = ndimage.rotate(data, degrees, plane, reshape=False, order=1)
        spectrum[:, lines] = np.fft.fft(turned, axis=1)[:, lines]
    return np.abs(np.fft.ifft(spectrum, axis=1))


def test_the_motion_figure_is_graded_and_strong_motion_excludes(subject):
    figures = [subject.figures(shaken(subject.scan.data, degrees)) for degrees in (0, 2, 6)]
    still, slight, strong = (each["motion"] for each in figures)
    assert 1.1 * still < slight < strong / 1.1
    assert verdict(figures[-1]).startswith("excluded: head motion")


@pytest.mark.parametrize(("place", "radius"), [((32, -8, 32), 14), ((-42, -30, 28), 19)])
def test_an_infarct_is_flagged_with_its_size(subject, place, radius):
    centre = subject.warp(np.float32(place)[:, None])
    hole = np.linalg.norm(centres(subject.scan.grid) - centre, axis=0) < radius
    data = subject.scan.data
    figures = subject.figures(np.where(hole.reshape(data.shape), 0.28 * subject.white(), data))
    assert figures["lesion"] == pytest.approx(4 / 3 * np.pi * radius**3 / 1000, rel=0.15)
    assert verdict(figures).startswith("flagged: it has a lesion of about")


@pytest.mark.parametrize("slope", [0, 0.25])
def test_a_little_cut_off_the_top_is_flagged(subject, slope):
    _, y, z = np.indices(subject.scan.data.shape) * 2.0
    heights = z + slope * y
    top = heights[subject.prior(subject.template.gm) > 0.5].max()
    figures = subject.figures(subject.scan.data * (heights < top - 8))
    assert verdict(figures).startswith("flagged: part of the brain is cut off")


@pytest.mark.parametrize(("kind", "scale"), [(np.uint16, 1), (np.uint16, 0.37), (np.uint8, 1)])
def test_unsigned_values_stored_as_signed_are_restored(subject, kind, scale):
    top = np.iinfo(kind).max
    true = np.minimum(subject.scan.data / subject.white(80) * top / 2, top).astype(kind)
    stored = true.view(true.dtype.name.removeprefix("u")) * np.float32(scale)
    repaired, notes = repair(subject.scan.with_data(stored))
    # Scaling hides the number of bits, so the period is then known only to the image's own steps.
    step = 0 if scale == 1 else scale * np.diff(np.unique(true)).max()
    np.testing.assert_allclose(repaired.data, true * scale, rtol=1e-6, atol=step)
    assert len(notes) == 1


def test_values_that_are_truly_negative_are_left_alone(subject):
    full = subject.scan.data / subject.scan.data.max()
    for data in (65535 * full - 32768, np.where(full < 0.02, -32768, 32767 * full)):
        assert not repair(subject.scan.with_data(np.rint(data, dtype=np.float32)))[1]


@pytest.mark.parametrize("offset", [0, -0.5])
def test_an_mp2rage_background_is_darkened_and_the_brain_kept(head, offset):
    clean = np.minimum(head.scan.data / (1.3 * head.white()), 1)
    air = clean < 0.07
    noisy = np.where(air, np.random.default_rng(0).random(air.shape), clean) + offset
    repaired, notes = repair(head.scan.with_data(np.float32(noisy)))
    assert "MP2RAGE" in notes[0]
    assert np.mean(repaired.data[air] > 0.15) < 0.02
    brain = head.prior(head.template.depth) > 2
    assert np.mean(np.abs(repaired.data - clean)[brain] > 0.02) < 0.005


def test_real_scans_after_gadolinium_and_a_flair_are_excluded(real_data, template):
    """All are in the plain scan's space. That has 50 ml of lesions, or lacks its very top."""

    def of_patient(number):
        plain = read_image(real_data / f"ms/patient{number}_T1w.nii.gz")
        return Subject.of(plain, template, True)

    def judged(subject, name, spacing=(1, 1, 1)):
        image = conform(read_image(real_data / f"ms/patient{name}.nii.gz"))
        image = rebin(image, image.grid.at(np.array(spacing)))
        return verdict(fault_figures(image, subject.warp, template, True))

    mild, severe = of_patient("07"), of_patient("19")
    assert verdict(severe.figures()).startswith("flagged: part of the brain is cut off")
    assert "excluded" not in verdict(mild.figures())
    for subject, name in ((mild, "07"), (severe, "19")):
        assert judged(subject, f"{name}_ce-gad_T1w").startswith("excluded: it seems to have been")
    assert judged(mild, "07_FLAIR", (1, 1, 3)).startswith("excluded: it looks like a FLAIR")


def test_the_face_is_blank_in_the_qc_slices_and_the_brain_is_not(template):
    grid = template.grid.at(4.0).window((slice(-5, 55),) * 3)
    filled = Volume(np.ones(grid.shape, np.float32), grid.affine)
    sagittal = head_views(template, filled, template.mask, 100, np.eye(4))["sagittal_head"]

    def at(y, z):
        j, k = np.int32([y, z] - template.grid.affine[1:3, 3]) + 8
        return np.rot90(sagittal, -1)[j, k]

    eye, cheek, brow = at(62, -38), at(60, -75), at(82, -15)
    assert eye == cheek == brow == 0
    frontal_pole, temporal_pole, scalp = at(62, -5), at(5, -38), at(-30, 90)
    assert min(frontal_pole, temporal_pole, scalp) >= 99
