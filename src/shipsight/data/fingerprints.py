"""A small description of each example, from which copies and bursts are found."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from PIL import ExifTags, Image

from shipsight.core.errors import ImageError, ShipsightError, Unreadable, first_line
from shipsight.core.images import Crop, load_photo
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.data.examples import Dataset, Example
from shipsight.data.times import time_in, time_in_exif

THUMBNAIL_SIDE = 32
SKETCH_WIDTH = 32

# Model files store sketches, so these signs come from a hash that no library upgrade can change.
_BITS = hashlib.shake_128(b"shipsight sketch").digest(THUMBNAIL_SIDE**2 * SKETCH_WIDTH // 8)
_SIGNS = np.unpackbits(np.frombuffer(_BITS, np.uint8)).reshape(-1, SKETCH_WIDTH).astype(np.float32) * 2 - 1


@dataclass(frozen=True, slots=True)
class Fingerprint:
    digest: str  # of the file's bytes and the box
    thumbnail: np.ndarray  # 32 × 32 × 3, uint8
    taken: float | None  # seconds, from EXIF or the file's name
    camera: str
    aspect: float  # width over height
    crop: Crop
    size: tuple[float, float]  # of the crop, in the original's pixels

    @property
    def contrast(self) -> int:
        return int(np.ptp(self.thumbnail, axis=(0, 1)).max())

    @property
    def sketch(self) -> np.ndarray:
        """32 numbers, the same for a mirrored copy. Their distance approximates the thumbnails' RMS difference."""
        grey = self.thumbnail.mean(axis=2, dtype=np.float32)
        return (grey + grey[:, ::-1]).ravel() @ _SIGNS / np.float32(2 * THUMBNAIL_SIDE * SKETCH_WIDTH**0.5)


def digest_of(example: Example) -> str:
    try:
        with example.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    except OSError as error:
        raise ImageError(first_line(error).lower()) from None
    digest.update(repr(example.region).encode())
    return digest.hexdigest()[:32]


def fingerprint(example: Example) -> Fingerprint:
    photo = load_photo(*example.crop, side=8 * THUMBNAIL_SIDE)
    thumbnail = Image.fromarray(photo.pixels).resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    camera = None
    with suppress(Exception):  # Tags are parsed as they are asked for, and a bad one says nothing of the pixels.
        camera = photo.exif.get(ExifTags.Base.Model)
    stamp = time_in_exif(photo.exif) or time_in(example.path.stem)
    taken = (stamp - datetime.min).total_seconds() if stamp else None
    (height, width, _), (left, top, right, bottom) = photo.pixels.shape, photo.region
    size = right - left, bottom - top
    return Fingerprint(
        digest_of(example), np.asarray(thumbnail), taken, str(camera), width / height, example.crop, size
    )


def fingerprint_all(dataset: Dataset, progress: Progress) -> list[Fingerprint]:
    """Fingerprints every example. Those that can't be read move to the data set's `unreadable`."""

    def attempt(example: Example) -> Fingerprint | Unreadable:
        try:
            return fingerprint(example)
        except ImageError as error:
            return Unreadable(path=str(example.path), error=str(error))

    results = list(progress.track(map_ahead(attempt, dataset.examples), "Checking photos", len(dataset.examples)))
    dataset.unreadable += {result.path: result for result in results if isinstance(result, Unreadable)}.values()
    pairs = zip(dataset.examples, results, strict=True)
    dataset.examples = [example for example, result in pairs if isinstance(result, Fingerprint)]
    return [result for result in results if isinstance(result, Fingerprint)]


def fingerprint_some(dataset: Dataset, progress: Progress) -> list[Fingerprint]:
    """The same, but refuses a data set of which nothing can be read."""
    if fingerprints := fingerprint_all(dataset, progress):
        return fingerprints
    raise ShipsightError(f"no photo could be read; {dataset.unreadable[0].path}: {dataset.unreadable[0].error}")


def sketches_of(fingerprints: list[Fingerprint]) -> np.ndarray:
    return np.array([item.sketch for item in fingerprints], np.float32).reshape(-1, SKETCH_WIDTH)
