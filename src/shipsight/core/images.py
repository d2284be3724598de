"""The one image loader: any file, PIL image or array in, upright 8-bit RGB out."""

import io
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from shipsight.core.boxes import Box
from shipsight.core.depth import array_in_8_bits
from shipsight.core.errors import ImageError, Unreadable, first_line
from shipsight.core.files import StrPath
from shipsight.core.orientation import Orientation, exif_of
from shipsight.core.pixels import has_deep_colour, reader_of, reduced
from shipsight.core.png import without_bad_notes

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()

ImageSource = StrPath | BinaryIO | Image.Image | np.ndarray


MAX_PIXELS = 160_000_000
MAX_COSTLY_PIXELS = 64_000_000  # for WebP, AVIF and 16-bit colour, which take several times the memory to decode
# Larger pictures are halved until the long side is under twice this. The zoom gains nothing from more.
WORKING_SIDE = 1280
# Past this many pixels, pictures are decoded one at a time, whatever the number of cores.
_HUGE, _ONE_AT_A_TIME = 30_000_000, threading.Lock()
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
        orientation = Orientation.of(image)
        region = clipped(box, *orientation.size) if box else (0, 0, *orientation.size)
        long_side = max(region[2] - region[0], region[3] - region[1])
        shrink = 2 ** max(0, math.floor(math.log2(long_side / side)))
        if image is not source and image.format in ("JPEG", "MPO"):
            image.draft(None, (max(1, image.width // shrink), max(1, image.height // shrink)))
        drafted = round(max(orientation.size) / max(image.size))
        x0, y0, x1, y1 = (edge / drafted for edge in orientation.to_stored(region))
        cut = int(x0), int(y0), min(math.ceil(x1), image.width), min(math.ceil(y1), image.height)

        def read() -> tuple[Image.Image, Image.Exif]:
            reader = reader_of(image, None if image is source else lambda: _opened(source))
            with nullcontext() if image is source else closing(image):
                return reduced(reader, cut, max(1, shrink // drafted)), exif_of(image)

        part, exif = _alone(read) if image.width * image.height > _HUGE else read()
    return Photo(np.array(orientation.upright(part)), region, exif)


def _alone[Done](work: Callable[[], Done]) -> Done:
    """One at a time, and on a thread of its own, as the allocator keeps what each lasting thread has freed."""
    with _ONE_AT_A_TIME, ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def decode(crop: Crop, side: int) -> Photo | Unreadable:
    try:
        return load_photo(*crop, side)
    except ImageError as error:
        return Unreadable(path=crop.path, error=str(error))


def orientation_of(path: Path) -> Orientation:
    with _opened(path) as image:
        return Orientation.of(image)


def read_exif(path: Path) -> Image.Exif:
    with _opened(path) as image:
        return exif_of(image)


def image_size(path: Path) -> tuple[int, int]:
    """The upright width and height."""
    return orientation_of(path).size


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    try:
        if isinstance(source, np.ndarray):
            yield _within_limit(_from_array(source))
        elif isinstance(source, Image.Image):
            yield _within_limit(source)
        else:
            Image.init()
            formats = [name for name in _FORMATS if name in Image.OPEN]
            with _as_file(source) as file, Image.open(without_bad_notes(file), formats=formats) as image:
                yield _within_limit(image)
    except UnidentifiedImageError:
        assert not isinstance(source, np.ndarray | Image.Image)
        raise ImageError(_what_it_is(source)) from None
    except Image.DecompressionBombError:
        raise ImageError(_TOO_LARGE) from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ImageError(first_line(error).lower()) from None
    except ImageError, MemoryError:
        raise
    except Exception as error:  # Decoders raise many types on damaged files.
        raise ImageError(f"damaged image: {first_line(error)}") from None


def _within_limit(image: Image.Image) -> Image.Image:
    limit = MAX_COSTLY_PIXELS if image.format in ("WEBP", "AVIF") or has_deep_colour(image) else MAX_PIXELS
    if image.width * image.height > limit:
        raise ImageError(f"{image.width}×{image.height} is more than the limit of {limit // 10**6} megapixels")
    return image


def _as_file(source: StrPath | BinaryIO) -> BinaryIO:
    """A handle that may be closed without closing the caller's."""
    if isinstance(source, str | PathLike):
        return Path(source).open("rb")
    if source.seekable():
        source.seek(0)
    return io.BytesIO(source.read())


def _what_it_is(source: StrPath | BinaryIO) -> str:
    with _as_file(source) as file:
        start = file.read(64)
    if not start:
        return "empty file"
    if start.lstrip().startswith(b"<"):
        return "an HTML or XML page, not an image"
    if start[4:8] == b"ftyp" and start[8:11] in (b"hei", b"hev", b"mif") and "HEIF" not in Image.OPEN:
        return "HEIC photos need the 'heic' extra of shipsight (pip install pillow-heif)"
    return "not an image in a known format"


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
    return Image.fromarray(array_in_8_bits(array))
