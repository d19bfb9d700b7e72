"""Reading back what the anatomy step wrote."""

from ravenry.imaging.compiled import parallel_map
from ravenry.imaging.io import read_image
from ravenry.imaging.volume import Grid, Volume, bounding_box
from ravenry.outputs.layout import TISSUES, ScanFiles


def read_segmented(files: ScanFiles) -> tuple[Grid, list[Volume]]:
    """The files' grid, and the corrected brain, GM, WM and CSF in RAS order, cropped alike."""
    mask = read_image(files.brain_mask)
    box = bounding_box(mask.reoriented().data > 0, margin=1)
    paths = [files.corrected, *map(files.probseg, TISSUES)]
    return mask.grid, parallel_map(lambda path: read_image(path).reoriented().crop(box), paths)
