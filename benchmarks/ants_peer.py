"""ANTs as a peer. `benchmarks.peers` runs this under the Python that has ANTsPy.

    python ants_peer.py TEMPLATE SCAN SCRATCH WARP [AFFINE]

From Greedy's AFFINE it runs SyN with CC, and without one ANTs' quick chain. SCRATCH gets
`seconds.json`.
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np


@contextmanager
def timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[step] = time.process_time() - start


def main(template: str, scan: str, scratch: str, warp: str, affine: str | None = None) -> None:
    seconds: dict[str, float] = {}
    with timed(seconds, "start"):
        import ants

        fixed, moving = ants.image_read(template), ants.image_read(scan)
    prefix = f"{scratch}/ants_"
    if affine is None:
        mask = moving.threshold_image(1e-6, None)
        with timed(seconds, "n4"):
            moving = ants.n4_bias_field_correction(moving, mask)
        with timed(seconds, "atropos"):
            ants.atropos(a=moving, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
        with timed(seconds, "registration"):
            result = ants.registration(fixed, moving, "SyN", outprefix=prefix)
    else:
        ras_to_lps = np.diag([-1.0, -1.0, 1.0, 1.0])
        matrix = ras_to_lps @ np.loadtxt(affine) @ ras_to_lps
        start = ants.create_ants_transform(matrix=matrix[:3, :3], translation=matrix[:3, 3])
        ants.write_transform(start, prefix + "start.mat")
        with timed(seconds, "deformable"):
            result = ants.registration(
                fixed,
                moving,
                "SyNOnly",
                initial_transform=[prefix + "start.mat"],
                syn_metric="CC",
                syn_sampling=2,
                reg_iterations=(100, 70, 50, 20),
                grad_step=0.2,
                outprefix=prefix,
            )
    composed = ants.apply_transforms(fixed, moving, result["fwdtransforms"], compose=prefix)
    shutil.move(composed, warp)
    Path(scratch, "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
