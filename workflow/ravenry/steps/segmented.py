"""Reading back what the anatomy step wrote."""

from ravenry.imaging.compiled import parallel_map
from ravenry.imaging.io import read_image
from ravenry.imaging.volume import Grid, Volume, bounding_box
from ravenry.outputs.layout import ScanFiles


def read_segmented(files: ScanFiles) -> tuple[Grid, list[Volume]]:
    """The files' grid, and the corrected brain, GM, WM and CSF in RAS order, cropped alike."""
    mask, csf = parallel_map(read_image, (files.brain_mask, files.probseg("CSF")))
    # CSF reaches past the brain mask, to the skull.
    box = bounding_box(mask.with_data((mask.data > 0) | (csf.data > 0)).reoriented().data, margin=1)
    paths = [files.corrected, files.probseg("GM"), files.probseg("WM")]
    layers = parallel_map(lambda path: read_image(path).reoriented().crop(box), paths)
    return mask.grid, [*layers, csf.reoriented().crop(box)]
