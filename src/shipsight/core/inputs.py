"""What users may pass as images."""

import io
import os
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np
from PIL import Image

from shipsight.core.errors import ShipsightError
from shipsight.core.files import expand_folders, is_image_name
from shipsight.core.images import Crop, ImageSource

# A path, a file, its bytes, a PIL image, an array or a tensor; or a batch, a column or any iterable of those.
Images = Any

_CHANNELS = (1, 3, 4)
_BYTES = bytes | bytearray | memoryview


def crops_of(images: Images, counted: bool) -> tuple[Iterator[Crop], int | None]:
    """A folder stands for every image below it. The number is known only if `counted`, and not for an iterator."""
    given = sources_in(images)
    total = sum(1 for _ in expand_folders(given)) if counted and isinstance(given, Sized) else None
    return map(Crop, expand_folders(map(as_source, given))), total


def sources_in(images: Images) -> Iterable[Any]:
    if hasattr(images, "columns"):
        return list(images[_column_of_images(images)])
    if is_one_picture(images):
        return [images]
    if isinstance(images, np.ndarray) and images.dtype.kind in "OU":
        return list(images.reshape(-1))
    if not isinstance(images, Iterable):
        raise _no_image(images)
    return images


def is_one_picture(item: object) -> bool:
    if hasattr(item, "ndim"):
        numeric = getattr(getattr(item, "dtype", None), "kind", "f") not in "OU" and not hasattr(item, "iloc")
        return numeric and item.ndim < 4
    return isinstance(item, str | os.PathLike | Image.Image | _BYTES) or hasattr(item, "read")


def as_source(item: Any) -> ImageSource:
    if isinstance(item, str):
        return str(item)  # NumPy's own kind of text would end up in the answer.
    if isinstance(item, _BYTES):
        return io.BytesIO(item)
    if not is_one_picture(item):
        raise _no_image(item)
    if not hasattr(item, "ndim"):
        return item
    is_tensor = hasattr(item, "detach")
    if is_tensor:
        item = (item.float() if item.is_floating_point() else item).detach().cpu()
    pixels = np.asarray(item)
    if pixels.ndim != 3 or len(pixels) not in _CHANNELS or pixels.shape[2] in _CHANNELS:
        return pixels
    if len(pixels) > 1 and pixels.min() < -0.1:
        raise ShipsightError("this picture has been normalised; give it from 0 to 1 or 255, as the model normalises it")
    return pixels.transpose(1, 2, 0)


def _column_of_images(frame: Any) -> Any:
    def shows_a_picture(value: object) -> bool:
        is_name = isinstance(value, str | os.PathLike)
        return is_image_name(str(value)) if is_name else is_one_picture(value) and getattr(value, "ndim", 2) > 1

    names = [name for name in frame.columns if any(map(shows_a_picture, list(frame[name])[:20]))]
    if len(names) != 1:
        raise ShipsightError("can't tell which column holds the images; give that column alone")
    return names[0]


def _no_image(item: object) -> ShipsightError:
    return ShipsightError(
        f"an image is a path, a file, bytes, a PIL image, an array or a tensor, not {type(item).__name__}"
    )
