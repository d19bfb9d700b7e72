"""Run one peer on one scan, on one thread, and keep its warp and CPU times.

    python -m benchmarks.peers METHOD SCAN FOLDER

FOLDER/METHOD/ gets `warp.nii.gz` (template to scan, affine included, as ANTs stores a field)
and, last, `seconds.json`. Every peer but ANTs' quick chain starts from Greedy's affine.
"""

import importlib.util
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np

GREEDY_OPTIONS = {
    "greedy": "-m NCC 2x2x2 -n 100x50x10",
    "greedy-tuned": "-m NCC 2x2x2 -n 100x100x30 -s 1.2vox 0.4vox -e 0.5",
}
METHODS = (*GREEDY_OPTIONS, "ants-quick", "ants-cc")


@contextmanager
def timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[step] = time.process_time() - start


def write_template(path: Path) -> None:
    """The ICBM 2009a brain, cropped to 160 x 192 x 160 so that no peer works on empty space."""
    nilearn = Path(importlib.util.find_spec("nilearn").origin).parent
    whole = nib.load(nilearn / "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz")
    cropped = whole.slicer[18:178, 21:213, 0:160]
    nib.save(nib.Nifti1Image(cropped.get_fdata(dtype=np.float32), cropped.affine), path)


def greedy(arguments: str) -> None:
    from picsl_greedy import Greedy3D

    Greedy3D().execute(f"-d 3 -threads 1 -V 0 {arguments}")


def shared_affine(template: Path, scan: Path, folder: Path) -> Path:
    matrix = folder / "affine.mat"
    if not matrix.exists():
        greedy(
            f"-a -dof 12 -m NCC 2x2x2 -n 100x50x10 -ia-image-centers "
            f"-i {template} {scan} -o {matrix}"
        )
    return matrix


def run_greedy(method: str, template: Path, scan: Path, folder: Path, scratch: Path) -> dict:
    seconds: dict[str, float] = {}
    affine, warp = shared_affine(template, scan, folder), scratch / "warp.nii"
    with timed(seconds, "deformable"):
        greedy(f"{GREEDY_OPTIONS[method]} -i {template} {scan} -it {affine} -o {warp}")
    greedy(f"-rf {template} -r {warp} {affine} -wp 0 -rc {folder / method / 'warp.nii.gz'}")
    return seconds


def run_ants(method: str, template: Path, scan: Path, folder: Path, scratch: Path) -> dict:
    seconds: dict[str, float] = {}
    with timed(seconds, "start"):
        import ants

        fixed, moving = ants.image_read(str(template)), ants.image_read(str(scan))
    prefix = str(scratch / "ants_")
    if method == "ants-quick":
        mask = moving.threshold_image(1e-6, None)
        with timed(seconds, "n4"):
            moving = ants.n4_bias_field_correction(moving, mask)
        with timed(seconds, "atropos"):
            ants.atropos(a=moving, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
        with timed(seconds, "registration"):
            result = ants.registration(fixed, moving, "SyN", outprefix=prefix)
    else:
        ras_to_lps = np.diag([-1.0, -1.0, 1.0, 1.0])
        matrix = ras_to_lps @ np.loadtxt(shared_affine(template, scan, folder)) @ ras_to_lps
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
    shutil.move(composed, folder / method / "warp.nii.gz")
    return seconds


def main(method: str, scan: Path, folder: Path) -> None:
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
    (folder / method).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        template = Path(scratch, "template.nii")
        write_template(template)
        run = run_greedy if method in GREEDY_OPTIONS else run_ants
        seconds = run(method, template, scan, folder, Path(scratch))
    (folder / method / "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
