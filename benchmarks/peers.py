"""Run one peer on one scan, on one thread, and keep its warp and CPU times.

    python -m benchmarks.peers METHOD SCAN FOLDER

FOLDER/METHOD/ gets `warp.nii.gz` (template to scan, affine included, as ANTs stores a field)
and, last, `seconds.json`. Every peer but ANTs' quick chain starts from Greedy's affine.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from benchmarks.ants_peer import timed

from ravenry.registration.ants_process import DEFAULT_PYTHON

GREEDY_OPTIONS = {
    "greedy": "-m NCC 2x2x2 -n 100x50x10",
    "greedy-tuned": "-m NCC 2x2x2 -n 100x100x30 -s 1.2vox 0.4vox -e 0.5",
}
METHODS = (*GREEDY_OPTIONS, "ants-quick", "ants-cc")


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
    arguments = [template, scan, scratch, folder / method / "warp.nii.gz"]
    if method == "ants-cc":
        arguments.append(shared_affine(template, scan, folder))
    script = Path(__file__).with_name("ants_peer.py")
    subprocess.run([DEFAULT_PYTHON, "-I", script, *arguments], check=True)
    return json.loads((scratch / "seconds.json").read_text())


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
