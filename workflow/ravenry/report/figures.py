"""The figures' common look, and saving them as files fit for a paper."""

import base64
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure

from ravenry.outputs.files import replacing
from ravenry.outputs.layout import Layout

# Okabe and Ito's colours, which colour-blind readers tell apart.
BLUE, VERMILION, GREY = "#0072b2", "#d55e00", "#8a949e"
SERIES = (BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
# Over a grey brain the extremes are the brightest; on a lit surface, zero is.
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
class Saved:
    """A saved figure: a file for each format and, if it is shown in the page, its content."""

    caption: str
    files: dict[str, Path]
    source: str | None


@dataclass(frozen=True)
class Gallery:
    """A folder of figures."""

    folder: Path

    def __truediv__(self, name: str) -> Gallery:
        return Gallery(self.folder / name)

    def chart(self, name: str, figure: Figure, caption: str) -> Saved:
        files = self._write(name, figure, ("svg", "pdf", "png"))
        content = base64.b64encode(files["SVG"].read_bytes()).decode()
        return Saved(caption, files, f"data:image/svg+xml;base64,{content}")

    def picture(self, name: str, figure: Figure, caption: str) -> Saved:
        """A still of something that the page shows in a viewer."""
        return Saved(caption, self._write(name, figure, ("pdf", "png")), None)

    def _write(self, name: str, figure: Figure, formats: tuple[str, ...]) -> dict[str, Path]:
        if engine := figure.get_layout_engine():
            # Once for all formats: the layout costs more than the drawing.
            engine.execute(figure)
            figure.set_layout_engine(None)
        paths = {suffix: self.folder / f"{name}.{suffix}" for suffix in formats}
        for suffix, path in paths.items():
            with replacing(path) as partial:
                figure.savefig(partial, **SAVING[suffix])
        return {suffix.upper(): path for suffix, path in paths.items()}


@contextmanager
def new_gallery(layout: Layout) -> Iterator[Gallery]:
    """Draw in the report's style."""
    folder = layout.figures / "results"
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE)
        # The SVG keeps such text whole, and the browser has more fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Gallery(folder)


def ramp(colours: Colormap) -> list[list[int]]:
    """A colour map for the page's viewers."""
    return colours(np.linspace(0, 1, 64), bytes=True)[:, :3].tolist()
