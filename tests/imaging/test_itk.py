import json
import subprocess

import nibabel as nib
import numpy as np

from ravenry.imaging.io import read_image, write_image
from ravenry.imaging.itk import to_itk_world
from ravenry.registration.affine import rotation

READER = """
import ants, json, sys
images = map(ants.image_read, sys.argv[1:])
print(json.dumps([[*(i.direction * i.spacing).T.tolist(), i.origin] for i in images]))
"""


def changed(degrees=(0, 0, 0), shift=(0, 0, 0), scales=(1, 1, 1), shear=0.0):
    matrix = rotation(degrees) @ np.diag([*scales, 1.0])
    matrix[:3, 3] = shift
    matrix[0, 1] += shear
    return matrix


QFORM = changed((5, -8, 3), (-20, -30, 10), (-1.0, 1.2, 2.0))
SFORMS = (
    QFORM,
    changed(shift=(0, 3, 0)) @ QFORM,
    changed((20, 0, -10), (30, -5, 12)) @ QFORM,
    changed(scales=(-1, 1, 1)) @ QFORM,
    changed((4, 0, 0), (1, 2, 3)) @ QFORM @ changed(scales=(1.1, 1.1, 1.1)),
    changed((4, 0, 0), (1, 2, 3), shear=0.05) @ QFORM,
)


def test_ants_places_a_scan_and_its_outputs_where_we_expect(ants_python, tmp_path):
    cases = [(sform, 1, code) for sform in SFORMS for code in range(5)]
    cases += [(sform, 0, 2) for sform in SFORMS[:5]]
    expected = {}
    for index, (sform, qform_code, sform_code) in enumerate(cases):
        image = nib.Nifti1Image(np.ones((8, 9, 10), np.float32), None)
        image.set_qform(QFORM, qform_code)
        image.set_sform(sform, sform_code)
        given, output = tmp_path / f"{index}.nii.gz", tmp_path / f"{index}_output.nii.gz"
        image.to_filename(given)
        scan = read_image(given)
        to_itk = to_itk_world(given, scan.grid)
        write_image(output, scan, to_itk=to_itk)
        np.testing.assert_allclose(read_image(output).affine, scan.affine, atol=1e-4)
        expected[given] = expected[output] = to_itk @ scan.affine
    command = [ants_python, "-I", "-c", READER, *expected]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    for (path, ours), theirs in zip(expected.items(), found, strict=True):
        np.testing.assert_allclose(ours[:3].T * [-1, -1, 1], theirs, atol=1e-3, err_msg=path.name)
