"""The figures' common look, and saving them as files fit for a paper."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import matplotlib as mpl
import numpy as np
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure

from ravenry.outputs.files import replacing

# Okabe and Ito's colours, which colour-blind readers tell apart.
BLUE, VERMILION, GREY = "#0072b2", "#d55e00", "#8a949e"
SERIES = (BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
# Large values must stand out: as bright colours over a grey brain, and dark ones on a lit surface.
ON_BRAIN = LinearSegmentedColormap.from_list(
    "on brain",
    [
        (0, "#7ff0ff"),
        (0.25, "#1e88ff"),
        (0.499, "#1030a0"),
        (0.501, "#a01800"),
        (0.75, "#ff6a00"),
        (1, "#ffee40"),
    ],
    N=254,
)
ON_SURFACE = mpl.colormaps["RdBu_r"]
# One and two columns of a journal, in inches.
COLUMN, PAGE = 3.4, 7.0
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # dollar signs in users' names are no formula
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "ravenry",
}
# Without dates, the same results give the same files.
SAVING: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},
}


@dataclass(frozen=True)
class Drawing:
    """A figure that is not drawn until it is saved. `name` is that of its files."""

    FORMATS: ClassVar[tuple[str, ...]]

    name: str
    caption: str
    draw: Callable[[], Figure]


class Chart(Drawing):
    """A figure that the page shows as it is."""

    FORMATS = ("svg", "pdf", "png")


class Still(Drawing):
    """A picture of something that the page shows in a viewer."""

    FORMATS = ("pdf", "png")


@dataclass(frozen=True)
class Saved:
    """A saved figure: a file for each format and, for a chart, its SVG as a data URL."""

    caption: str
    files: dict[str, Path]
    source: str | None


@dataclass(frozen=True)
class Gallery:
    """A folder of figures."""

    folder: Path

    def save(self, drawing: Drawing) -> Saved:
        contents = _rendered(drawing)
        for suffix, content in contents.items():
            with replacing(self._path(drawing, suffix)) as partial:
                partial.write_bytes(content)
        return self._saved(drawing, contents.get("svg"))

    def find(self, drawing: Drawing) -> Saved:
        """The figure as an earlier step saved it."""
        svg = self._path(drawing, "svg").read_bytes() if "svg" in drawing.FORMATS else None
        return self._saved(drawing, svg)

    def _path(self, drawing: Drawing, suffix: str) -> Path:
        return self.folder / f"{drawing.name}.{suffix}"

    def _saved(self, drawing: Drawing, svg: bytes | None) -> Saved:
        files = {suffix.upper(): self._path(drawing, suffix) for suffix in drawing.FORMATS}
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}" if svg else None
        return Saved(drawing.caption, files, source)


def _rendered(drawing: Drawing) -> dict[str, bytes]:
    """The content of each file, in our style whatever the user's matplotlibrc says."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE)
        # Letters that the font lacks still show in the page, where the browser draws the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = drawing.draw()
        if engine := figure.get_layout_engine():
            # Laid out once for all formats, since that costs more than the drawing.
            engine.execute(figure)
            figure.set_layout_engine(None)
        buffers = {suffix: io.BytesIO() for suffix in drawing.FORMATS}
        for suffix, buffer in buffers.items():
            figure.savefig(buffer, format=suffix, **SAVING[suffix])
    return {suffix: buffer.getvalue() for suffix, buffer in buffers.items()}


def ramp(colours: Colormap) -> list[list[int]]:
    """A colour map for the page's viewers."""
    return colours(np.linspace(0, 1, 64), bytes=True)[:, :3].tolist()
