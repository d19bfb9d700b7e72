import numpy as np
import pytest

from ravenry.cohort.errors import InputError
from ravenry.imaging.io import write_image
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres, sample, sample_labels
from ravenry.imaging.template import load_template, save_template
from ravenry.imaging.template_building import build_template
from ravenry.imaging.volume import Volume


def test_the_atlas_names_the_sides_and_lies_on_the_right_tissues(template):
    points = np.array([[-26, 26], [-20, -20], [-15, -15]], np.float32)
    names = [template.names[label] for label in sample_labels(template.atlas, points)]
    assert names == ["Left Hippocampus", "Right Hippocampus"]
    assert template.gm.data[np.isin(template.atlas.data, (48, 99))].mean() > 0.7
    assert template.csf.data[template.atlas.data == 41].mean() > 0.7


def test_priors_fill_the_mask_and_depth_is_signed(template):
    total = template.gm.data + template.wm.data + template.csf.data
    np.testing.assert_allclose(total, template.mask.data, atol=1e-4)
    assert np.mean((template.depth.data > 0) == template.mask.data) > 0.99


def test_a_saved_template_loads_whole(template, tmp_path):
    save_template(template, tmp_path)
    loaded = load_template(tmp_path)
    assert (loaded.names, loaded.digest) == (template.names, template.digest)
    np.testing.assert_array_equal(loaded.nuclei.data, template.nuclei.data)


def test_a_users_template_may_have_any_grid_and_scale(template, tmp_path):
    turned = np.array([[0, 0, -1, 0], [1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    chosen = {key: tmp_path / f"{key}.nii.gz" for key in ("t1", "gm", "wm", "atlas")}
    for key, scale in (("t1", 700), ("gm", 100), ("wm", 100)):
        coarse = rebin(getattr(template, key), template.grid.at(2)).reoriented(turned)
        write_image(chosen[key], coarse.with_data(coarse.data * scale))
    write_image(
        chosen["atlas"], template.atlas.with_data(np.int16(1000) * (template.atlas.data == 99))
    )
    chosen["atlas_names"] = tmp_path / "names.tsv"
    chosen["atlas_names"].write_text("\ufeffindex\tname\r\n1000\tSeahorse\r\n")
    own = build_template(chosen)
    points = centres(template.grid, template.depth.data > 3)[:, ::50]
    assert np.abs(sample(own.t1, points) - sample(template.t1, points)).mean() < 0.03
    assert own.names == {1000: "Seahorse"}
    assert own.digest != template.digest


def test_a_template_with_its_head_is_refused(template, tmp_path):
    write_image(tmp_path / "head.nii.gz", template.t1.with_data(template.t1.data + 1))
    with pytest.raises(InputError, match="without the head"):
        build_template({"t1": tmp_path / "head.nii.gz"})


def test_a_template_outside_mni_space_needs_its_own_atlas(template, tmp_path):
    chosen = {key: tmp_path / f"{key}.nii.gz" for key in ("t1", "gm", "wm")}
    for key, path in chosen.items():
        coarse = rebin(getattr(template, key), template.grid.at(2))
        write_image(
            path,
            Volume(coarse.data, coarse.grid.window((slice(0, 1), slice(4, 5), slice(4, 5))).affine),
        )
    with pytest.raises(InputError, match="set template.atlas"):
        build_template(chosen)


def test_another_atlas_leaves_the_stock_priors_alone(template, tmp_path):
    write_image(tmp_path / "atlas.nii.gz", template.atlas.with_data(template.atlas.data == 99))
    own = build_template({"atlas": tmp_path / "atlas.nii.gz"})
    assert own.names == {1: "Label 1"}
    np.testing.assert_array_equal(own.gm.data, template.gm.data)
    np.testing.assert_array_equal(own.nuclei.data, template.nuclei.data)
