"""The per-scan stage that turns RAVENS maps into wavelet features."""

import numpy as np

from ravenry.cohort.files import replacing
from ravenry.cohort.jobs import Record, ScanJob
from ravenry.cohort.layout import TISSUES
from ravenry.imaging.io import read_image
from ravenry.imaging.template import load_template
from ravenry.learning.space import FeatureSpace


def run(job: ScanJob) -> Record:
    space = FeatureSpace.of(load_template(job.layout.template), job.settings)
    features = space.features(read_image(job.files.ravens(tissue)) for tissue in TISSUES)
    with replacing(job.files.features) as partial:
        np.save(partial, features)
    return {"features": features.size}
