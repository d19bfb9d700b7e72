import numpy as np
import pandas as pd

from ravenry.anatomy.quality import failures, outliers, severity

TYPICAL = {
    "template_fit": 0.9,
    "noise": 0.02,
    "contrast": 0.3,
    "shading": 1.3,
    "jacobian_min": 0.1,
    "jacobian_max": 6.0,
    "out_of_view": 0.0,
    "voxel_mm": 1.0,
    "icv": 1.5e6,
    "gm": 7e5,
    "wm": 5e5,
    "csf": 3e5,
}


def cohort(size):
    scatter = np.exp(np.random.default_rng(0).normal(0, 0.01, (size, len(TYPICAL))))
    return pd.DataFrame([TYPICAL] * size, index=[f"sub-{n}" for n in range(size)]) * scatter


def test_only_scans_on_the_bad_side_are_flagged_and_they_rank_first():
    qc = cohort(30)
    qc.loc["sub-3", "noise"], qc.loc["sub-4", "noise"], qc.loc["sub-5", "icv"] = 0.09, 0.002, 8e5
    flagged = outliers(qc)
    assert flagged == {
        "sub-3": "Noise 0.09 is unusual for this cohort",
        "sub-5": "Intracranial volume 800,000 mm³ is unusual for this cohort",
    }
    assert set(severity(qc).nlargest(2).index) == set(flagged)


def test_fixed_limits_hold_for_a_single_scan():
    qc = cohort(1).assign(out_of_view=0.05)
    assert outliers(qc) == {"sub-0": "Share of the brain cut off 0.05 is too high"}


def test_a_named_fault_is_the_only_reason_and_a_milder_one_a_flag():
    (reason,) = failures(TYPICAL | {"capped": 0.4, "grey_level": 0.99, "template_fit": 0.3})
    assert reason.startswith("its intensities are capped (clipped): 40%")
    assert failures(TYPICAL | {"lesion": 31.2, "motion": 11}) == []
    (reason,) = outliers(cohort(1).assign(lesion=31.2, motion=11)).values()
    assert "a lesion of about 31 ml" in reason
    assert "head motion" in reason


def test_gross_figures_exclude_a_scan():
    assert failures(TYPICAL) == []
    assert failures(TYPICAL | {"template_fit": 0.3}) == ["Template fit 0.3 is too low"]
    assert failures(TYPICAL | {"jacobian_min": -0.1}) == ["Least Jacobian -0.1 is too low"]
