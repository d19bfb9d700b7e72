"""What the QC figures mean, which values exclude a scan, and which make it an outlier."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ravenry.imaging.filters import MAD_TO_SD

if TYPE_CHECKING:
    import pandas as pd

OUTLYING = 4.0  # robust standard deviations from the cohort's median
SMALLEST_COHORT = 8  # fewer scans have no spread to compare with
LOW, HIGH, EITHER = -1, 1, 0


@dataclass(frozen=True)
class QcMetric:
    """One QC figure: how it is described, and which values are bad.

    `bad` is the side on which an outlier matters: LOW, HIGH or EITHER. `sound` and `usable` are
    (lowest, highest): a scan outside the first is flagged, and one outside the second excluded.

    Outliers within a cohort are judged on the figure's logarithm. Its spread counts as at least
    `least_spread`, so that tiny differences are not flagged in a very uniform cohort. Without a
    `least_spread`, only the fixed limits apply.

    `fault` says in the user's words what a value past a limit means, with `{}` for the value.
    """

    label: str
    unit: str
    meaning: str
    bad: int
    least_spread: float | None = None
    sound: tuple[float, float] = (-np.inf, np.inf)
    usable: tuple[float, float] = (-np.inf, np.inf)
    fault: str | None = None


# A fault can raise the figures of those after it, as a FLAIR's bright cortex does `enhancement`.
QC_METRICS = {
    "capped": QcMetric(
        "Capped", "", "Share of the brain that is at the image's highest intensity.",
        HIGH, sound=(0, 0.02), usable=(0, 0.05),
        fault="its intensities are capped (clipped): {:.0%} of the brain has the highest value. "
        "Convert it again from the scanner's files",
    ),
    "grey_level": QcMetric(
        "Grey level", "", "The brighter grey matter's intensity, as a share of white matter's.",
        HIGH, sound=(0, 0.95), usable=(0, 0.98),
        fault="it looks like a FLAIR or another image without T1 contrast: grey matter is "
        "{:.0%} as bright as white matter",
    ),
    "slice_jump": QcMetric(
        "Slice jump", "", "The greatest change from one slice to the next, over the usual change.",
        HIGH, sound=(0, 1.75), usable=(0, 1.85),
        fault="slices are missing or out of order: between two of them, the anatomy jumps {:.1f} "
        "times as far as usual",
    ),
    "enhancement": QcMetric(
        "Enhancement", "ml", "Veins and choroid plexus that are brighter than white matter.",
        HIGH, sound=(0, 0.3), usable=(0, 0.9),
        fault="it seems to have been taken after a contrast agent (gadolinium): {:.1f} ml of "
        "vessels are bright. Use the scan from before the injection",
    ),
    "motion": QcMetric(
        "Motion", "", "Ripples in white matter, in % of the cortex's edges. About 7 if still.",
        HIGH, 0.1, sound=(0, 10.5), usable=(0, 11.8),
        fault="head motion has blurred it: its motion figure is {:.1f}, and a still scan's about 7",
    ),
    "lesion": QcMetric(
        "Lesion", "ml", "The largest body of fluid where the template has tissue.",
        HIGH, sound=(0, 8),
        fault="it has a lesion of about {:.0f} ml that is as dark as CSF, such as an old infarct, "
        "a cyst or a resection",
    ),
    "cut_area": QcMetric(
        "Cut face", "cm²", "The largest flat face at which the brain ends.",
        HIGH, sound=(0, 3),
        fault="part of the brain is cut off: it ends in a flat face of {:.0f} cm²",
    ),
    "template_fit": QcMetric(
        "Template fit", "", "Correlation of the warped brain with the template.",
        LOW, 0.02, sound=(0.7, np.inf), usable=(0.6, np.inf),
    ),
    "noise": QcMetric(
        "Noise", "", "Noise in white matter, as a share of its intensity.",
        HIGH, 0.25, sound=(0, 0.12),
    ),
    "contrast": QcMetric(
        "Contrast", "", "How much darker grey matter is than white, as a share of white.",
        LOW, 0.15, sound=(0.1, np.inf),
    ),
    "shading": QcMetric(
        "Shading", "", "Ratio of the brightest to the darkest part of the bias field.", HIGH, 0.15,
    ),
    "jacobian_min": QcMetric(
        "Least Jacobian", "", "Least local volume over the template's, head size aside.",
        LOW, 0.4, usable=(0, np.inf),
    ),
    "jacobian_max": QcMetric(
        "Greatest Jacobian", "", "Most local volume over the template's, head size aside.",
        HIGH, 0.4,
    ),
    "out_of_view": QcMetric(
        "Share of the brain cut off", "", "Share of the brain that is missing from the image.",
        HIGH, sound=(0, 0.01), usable=(0, 0.1),
    ),
    "voxel_mm": QcMetric(
        "Longest voxel edge", "mm", "Thick slices blur thin cortex into its neighbours.",
        HIGH, 0.15, sound=(0, 4.5),
    ),
    "icv": QcMetric(
        "Intracranial volume", "mm³", "GM, WM and CSF together.",
        EITHER, 0.08, usable=(6e5, 2.6e6),
    ),
    "gm": QcMetric("Grey matter", "mm³", "Its volume.", EITHER, 0.08, usable=(2.5e5, 1.4e6)),
    "wm": QcMetric("White matter", "mm³", "Its volume.", EITHER, 0.1, usable=(1.5e5, 1.1e6)),
    "csf": QcMetric("CSF", "mm³", "Its volume, out to the skull if there is one.", HIGH, 0.25),
}  # fmt: skip


def _described(metric: QcMetric, value: float) -> str:
    number = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    return f"{metric.label} {number} {metric.unit}".strip()


def _beyond(metric: QcMetric, value: float, limits: tuple[float, float]) -> str | None:
    if metric.fault and value > limits[1]:
        return metric.fault.format(value)
    if value < limits[0]:
        return f"{_described(metric, value)} is too low"
    return f"{_described(metric, value)} is too high" if value > limits[1] else None


def failures(values: dict[str, float]) -> list[str]:
    """Why a scan with these figures and volumes cannot be used; empty for most.

    A named fault is the only reason given, since it explains the other figures.
    """
    reasons = []
    for name, metric in QC_METRICS.items():
        if name in values and (reason := _beyond(metric, values[name], metric.usable)):
            if metric.fault:
                return [reason]
            reasons.append(reason)
    return reasons


def _deviations(qc: pd.DataFrame) -> pd.DataFrame:
    """Robust standard deviations from the cohort's median, towards each figure's bad side."""
    scores = qc[[]].copy()
    for name, metric in QC_METRICS.items():
        if metric.least_spread is not None and name in qc and qc[name].notna().any():
            logs = qc[name].astype(float).clip(lower=1e-6).apply(np.log)
            centred = logs - logs.median()
            z = centred / max(MAD_TO_SD * centred.abs().median(), metric.least_spread)
            scores[name] = z.abs() if metric.bad == EITHER else z * metric.bad
    return scores


def severity(qc: pd.DataFrame) -> pd.Series:
    """Each scan's worst deviation from the cohort, for listing the worst first."""
    return _deviations(qc).max(axis=1)


def outliers(qc: pd.DataFrame) -> dict[str, str]:
    """The scans to flag, with reasons. `qc` has a row a scan, and a column a figure or volume."""
    unusual = (_deviations(qc) > OUTLYING).to_dict("index") if len(qc) >= SMALLEST_COHORT else {}
    flagged = {}
    for scan, values in qc.to_dict("index").items():
        reasons = []
        for name, metric in QC_METRICS.items():
            if name in values and (reason := _beyond(metric, values[name], metric.sound)):
                reasons.append(reason)
            elif unusual.get(scan, {}).get(name):
                reasons.append(f"{_described(metric, values[name])} is unusual for this cohort")
        # A scan that the settings keep has its failures listed already.
        if reasons := [reason for reason in reasons if reason not in failures(values)]:
            flagged[str(scan)] = "; ".join(reasons)
    return flagged
