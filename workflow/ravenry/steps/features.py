"""The features step: a scan's wavelet features, and its QC picture."""

import numpy as np

from ravenry.features.space import FeatureSpace
from ravenry.imaging.io import read_image
from ravenry.imaging.template import load_template
from ravenry.outputs.files import replacing
from ravenry.outputs.jobs import Record, ScanJob
from ravenry.outputs.layout import TISSUES
from ravenry.report.qc_picture import draw


def run(job: ScanJob) -> Record:
    space = FeatureSpace.of(load_template(job.layout.template), job.settings)
    features = space.features(read_image(job.files.ravens(tissue)) for tissue in TISSUES)
    with replacing(job.files.features) as partial:
        np.save(partial, features)
    with np.load(job.files.qc_slices) as slices, replacing(job.files.qc_picture) as partial:
        # Full colour resolution, or the one-pixel outlines would bleed.
        draw(slices).save(partial, quality=72, subsampling=0, optimize=True)
    return {"features": features.size}
