"""The one image loader: any file, PIL image or array in, upright 8-bit RGB out."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from shipsight.core.boxes import Box
from shipsight.core.errors import ImageError, Unreadable, first_line
from shipsight.core.files import StrPath

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()

ImageSource = StrPath | BinaryIO | Image.Image | np.ndarray

MAX_PIXELS = 160_000_000
# Larger pictures are halved until the long side is under twice this. The zoom gains nothing from more.
WORKING_SIDE = 1280
_BACKGROUND = (128, 128, 128, 255)
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 10**6} megapixels"

# MAX_PIXELS is our guard; Pillow's warning starts lower, at sizes that real cameras make.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")


class Crop(NamedTuple):
    """A picture that is yet to be decoded, or one region of it."""

    source: ImageSource
    region: Box | None = None  # in the upright picture's pixels

    @property
    def path(self) -> str | None:
        return os.fspath(self.source) if isinstance(self.source, str | PathLike) else None


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # height × width × 3, uint8
    region: Box  # what `pixels` shows, in the upright original's pixels
    exif: Image.Exif

    def to_original(self, fractions: Box) -> Box:
        """A box given in fractions of `pixels`, in the upright original's pixels."""
        left, top, right, bottom = self.region
        x0, y0, x1, y1 = fractions
        width, height = right - left, bottom - top
        corners = left + x0 * width, top + y0 * height, left + x1 * width, top + y1 * height
        x0, y0, x1, y1 = (round(corner, 1) for corner in corners)
        return x0, y0, x1, y1


def load_photo(source: ImageSource, box: Box | None = None, side: int = WORKING_SIDE) -> Photo:
    """Decodes a picture, or one box of it, keeping at least `side` pixels on the long side where it has them."""
    with _opened(source) as image:
        width, height = _upright_size(image)
        region = clipped(box, width, height) if box else (0, 0, width, height)
        long_side = max(region[2] - region[0], region[3] - region[1])
        shrink = 2 ** max(0, math.floor(math.log2(long_side / side)))
        if image is not source:
            image.draft(None, (max(1, image.width // shrink), max(1, image.height // shrink)))
        exif = image.getexif()
        upright = _to_rgb(ImageOps.exif_transpose(image))
    drafted = round(max(width, height) / max(upright.size))
    x0, y0, x1, y1 = (edge / drafted for edge in region)
    cut = (int(x0), int(y0), min(math.ceil(x1), upright.width), min(math.ceil(y1), upright.height))
    return Photo(np.array(upright.reduce(max(1, shrink // drafted), cut)), region, exif)


def decode(crop: Crop, side: int) -> Photo | Unreadable:
    try:
        return load_photo(*crop, side)
    except ImageError as error:
        return Unreadable(path=crop.path, error=str(error))


def image_size(path: Path) -> tuple[int, int]:
    """The upright width and height."""
    with _opened(path) as image:
        return _upright_size(image)


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    try:
        if isinstance(source, np.ndarray):
            yield _within_limit(_from_array(source))
        elif isinstance(source, Image.Image):
            yield _within_limit(source)
        else:
            Image.init()
            with Image.open(source, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
                yield _within_limit(image)
    except UnidentifiedImageError:
        assert not isinstance(source, np.ndarray | Image.Image)
        raise ImageError(_what_it_is(source)) from None
    except Image.DecompressionBombError:
        raise ImageError(_TOO_LARGE) from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ImageError(first_line(error).lower()) from None
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Decoders raise many types on damaged files.
        raise ImageError(f"damaged image: {first_line(error)}") from None


def _within_limit(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise ImageError(f"{image.width}×{image.height} is {_TOO_LARGE}")
    return image


def _what_it_is(source: StrPath | BinaryIO) -> str:
    with Path(source).open("rb") if isinstance(source, str | PathLike) else nullcontext(source) as file:
        file.seek(0)
        start = file.read(64)
    if not start:
        return "empty file"
    if start.lstrip().startswith(b"<"):
        return "an HTML or XML page, not an image"
    if start[4:8] == b"ftyp" and start[8:11] in (b"hei", b"hev", b"mif") and "HEIF" not in Image.OPEN:
        return "HEIC photos need the 'heic' extra of shipsight (pip install pillow-heif)"
    return "not an image in a known format"


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow reports a TIFF's size already turned.
    turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if turned else image.size


def clipped(box: Box, width: int, height: int) -> Box:
    x0, y0, x1, y1 = max(0, box[0]), max(0, box[1]), min(width, box[2]), min(height, box[3])
    if x1 - x0 < 1 or y1 - y0 < 1:
        raise ImageError(f"a box lies outside the {width}×{height} picture")
    return x0, y0, x1, y1


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ImageError(f"an array of shape {array.shape}; expected height × width, with 3 or 4 channels last if any")
    return Image.fromarray(_to_8_bits(array))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, _BACKGROUND), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    if values.min() >= 0 and values.max() <= 255:
        low, high = 0.0, 1.0 if values.max() <= 1 else 255.0
    else:
        # Thermal and machine-vision cameras use part of their range. Percentiles ignore their dead pixels.
        low, high = np.percentile(values, [0.01, 99.99])
    return ((values - low) * (255 / max(high - low, 1e-6))).round().clip(0, 255).astype(np.uint8)
