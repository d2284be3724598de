"""Draws boxes and maps on photos."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw

from shipsight.core.boxes import Box

# Dark to bright, so that a map reads the same in grey and to colour-blind eyes.
_HEAT = np.array([(10, 10, 40), (110, 30, 110), (210, 70, 65), (250, 160, 20), (255, 250, 170)])
_PALETTE = (
    np.column_stack([np.interp(range(256), np.linspace(0, 255, 5), part) for part in _HEAT.T])
    .astype(np.uint8)
    .tobytes()
)
BOX_COLOUR = (60, 235, 255)


def fitted(pixels: np.ndarray, side: int, enlarge: bool = False) -> Image.Image:
    image = Image.fromarray(pixels)
    scale = side / max(image.size)
    if scale >= 1 and not enlarge:
        return image
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def with_box(image: Image.Image, box: Box | None) -> Image.Image:
    """`box` is in fractions of the picture."""
    image = image.copy()
    if box:
        corners = np.array(box) * (2 * (image.width - 1, image.height - 1))
        ImageDraw.Draw(image).rectangle(corners.tolist(), outline=BOX_COLOUR, width=2)
    return image


def with_map(image: Image.Image, values: np.ndarray) -> Image.Image:
    """`values` run from 0 to 1 and cover the whole picture, at any resolution."""
    heat = Image.fromarray((255 * values).astype(np.uint8)).resize(image.size, Image.Resampling.BICUBIC)
    heat.putpalette(_PALETTE)
    return Image.blend(image.convert("L").convert("RGB"), heat.convert("RGB"), 0.6)


def encoded(image: Image.Image, form: str = "JPEG", quality: int = 80, **options: object) -> bytes:
    content = io.BytesIO()
    image.save(content, form, quality=quality, compress_level=1, **options)
    return content.getvalue()


def data_address(image: Image.Image, form: str = "JPEG") -> str:
    """For a page that holds its own pictures."""
    return f"data:image/{form.lower()};base64,{base64.b64encode(encoded(image, form)).decode()}"
