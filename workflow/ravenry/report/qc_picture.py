"""One scan's QC picture: four overlays, each in three views.

Every scan pays for this module's imports, so it draws with Pillow and not with matplotlib.
"""

from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

# Okabe and Ito's colours, which colour-blind readers tell apart.
YELLOW, ORANGE, SKY, BLUE = "#f0e442", "#e69f00", "#56b4e9", "#0072b2"
TEXT, FAINT = "#ffffff", "#b4b4b4"
# Each view, with the marks on its left and right edges.
VIEWS = {"sagittal": "PA", "coronal": "LR", "axial": "LR"}
PANEL_WIDTH = 768
TITLE_HEIGHT = 28
MARGIN = 8
TOP_DENSITY = 2.0
DENSITY_RAMP = ("#000000", "#3b0f70", "#b73779", "#fc8961", "#fcfdbf")

type Layer = Callable[[str], np.ndarray]


def draw(slices: Mapping[str, np.ndarray]) -> Image.Image:
    """Lay out the uint8 slices, named `<view>_<layer>`, in two rows of two panels."""
    shapes = [slices[f"{view}_head"].shape for view in VIEWS]
    zoom = PANEL_WIDTH / sum(width for _, width in shapes)
    sizes = [(int(width * zoom), int(height * zoom)) for height, width in shapes]
    height = max(tall for _, tall in sizes)
    step_x, step_y = PANEL_WIDTH + 2 * MARGIN, TITLE_HEIGHT + height + MARGIN
    picture = Image.new("RGB", (2 * step_x, 2 * step_y))
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(16)
    for index, (paint, legend) in enumerate(PANELS):
        left, top = index % 2 * step_x + MARGIN, index // 2 * step_y
        x = float(left)
        for words, colour in legend:
            pen.text((x, top + 8), words, colour, font)
            x += font.getlength(words) + 14
        for (view, marks), (wide, tall) in zip(VIEWS.items(), sizes, strict=True):
            pixels = paint(_enlarging(slices, view, (wide, tall)))
            y = top + TITLE_HEIGHT + (height - tall) // 2
            picture.paste(Image.fromarray(pixels.astype(np.uint8)), (left, y))
            y = top + TITLE_HEIGHT + height - 4
            pen.text((left + 8, y), marks[0], TEXT, font, "ls", stroke_width=2, stroke_fill=0)
            left += wide
            pen.text((left - 8, y), marks[1], TEXT, font, "rs", stroke_width=2, stroke_fill=0)
    return picture


def _enlarging(slices: Mapping[str, np.ndarray], view: str, size: tuple[int, int]) -> Layer:
    def layer(name: str) -> np.ndarray:
        small = Image.fromarray(slices[f"{view}_{name}"])
        return np.asarray(small.resize(size, Image.Resampling.BILINEAR))

    return layer


def _rgb(colour: str) -> np.ndarray:
    return np.array(ImageColor.getrgb(colour), np.float32)


def _grey(image: np.ndarray) -> np.ndarray:
    return np.repeat(image[..., None], 3, axis=-1)


def _outline(inside: np.ndarray) -> np.ndarray:
    edge = np.zeros_like(inside)
    edge[1:] |= inside[1:] != inside[:-1]
    edge[:, 1:] |= inside[:, 1:] != inside[:, :-1]
    return edge


def _mask(layer: Layer) -> np.ndarray:
    pixels = _grey(layer("head"))
    pixels[_outline(layer("mask") > 127)] = _rgb(YELLOW)
    return pixels


def _tissues(layer: Layer) -> np.ndarray:
    fractions = np.stack([layer(name) for name in ("gm", "wm", "csf")], axis=-1) / np.float32(255)
    colours = np.stack([_rgb(ORANGE), _rgb(TEXT), _rgb(BLUE)])
    opacity = 0.7
    cover = opacity * fractions.sum(axis=-1, keepdims=True)
    return ((1 - cover) * layer("head")[..., None] + opacity * fractions @ colours).clip(0, 255)


def _template_fit(layer: Layer) -> np.ndarray:
    pixels = _grey(layer("warped"))
    pixels[_outline(layer("template") > 12)] = _rgb(YELLOW)
    pixels[_outline(layer("template_wm") > 127)] = _rgb(BLUE)
    return pixels


def _density(layer: Layer) -> np.ndarray:
    stops = np.linspace(0, 100 * TOP_DENSITY, len(DENSITY_RAMP))
    channels = np.stack([_rgb(colour) for colour in DENSITY_RAMP]).T
    table = np.stack([np.interp(np.arange(256), stops, channel) for channel in channels], axis=-1)
    return table[layer("ravens_gm")]


PANELS = (
    (_mask, (("Brain mask", TEXT), ("outline", YELLOW))),
    (_tissues, (("Tissues", TEXT), ("grey matter", ORANGE), ("white matter", FAINT), ("CSF", SKY))),
    (
        _template_fit,
        (("Warped scan", TEXT), ("template's edge", YELLOW), ("template's white matter", SKY)),
    ),
    (_density, (("Grey matter RAVENS", TEXT), (f"density 0 (black) to {TOP_DENSITY:g}", FAINT))),
)
