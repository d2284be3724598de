"""What users may pass as images."""

import os
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from shipsight.core.files import expand_folders
from shipsight.core.images import Crop, ImageSource

Images = ImageSource | Iterable[ImageSource]


def crops_of(images: Images, counted: bool) -> tuple[Iterator[Crop], int | None]:
    """A folder stands for every image below it. The number is known only if `counted`, and for a list."""
    single = isinstance(images, str | os.PathLike | Image.Image) or hasattr(images, "read")
    single = single or (isinstance(images, np.ndarray) and images.ndim < 4)
    sources: Iterable[ImageSource] = [images] if single else images  # type: ignore[assignment, list-item]
    total = sum(1 for _ in expand_folders(sources)) if counted and isinstance(sources, list | tuple) else None
    return map(Crop, expand_folders(sources)), total
