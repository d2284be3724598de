"""Embeddings, and the search for photos that are like one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from shipsight.core.errors import ImageError, Unreadable
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.core.records import Record
from shipsight.inference.descriptions import Describer, embedding_in
from shipsight.inference.predict import classify
from shipsight.model.model import Model


class Match(Record):
    path: str
    similarity: float  # the cosine of the two embeddings


def embeddings(model: Model, crops: Iterable[Crop]) -> Iterator[np.ndarray | Unreadable]:
    return (
        item if isinstance(item, Unreadable) else embedding_in(item.outputs)
        for item in classify(model.thorough(), crops)
    )


def most_alike(
    model: Model, photo: Crop, among: list[Path], top: int, progress: Progress
) -> tuple[list[Match], list[Unreadable]]:
    """The photo's own file is passed over. The others' embeddings are cached, so a second search is quick."""
    (wanted,) = embeddings(model, [photo])
    if isinstance(wanted, Unreadable):
        raise ImageError(f"{wanted.path or 'the photo'}: {wanted.error}")
    itself = photo.path and Path(photo.path).resolve()
    paths = [path for real, path in {path.resolve(): path for path in among}.items() if real != itself]
    matches, unreadable = [], []
    for path, item in zip(
        paths, progress.track(Describer(model).describe(paths), "Comparing", len(paths)), strict=True
    ):
        if isinstance(item, Unreadable):
            unreadable.append(item)
        else:
            matches.append(Match(path=str(path), similarity=float(wanted @ embedding_in(item._asdict()))))
    return sorted(matches, key=lambda match: -match.similarity)[:top], unreadable
