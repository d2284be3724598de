"""Runs an exported model in ONNX Runtime, without torch."""

import base64
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shipsight.core.backend import UNJUDGED_SCORE, Insight, Item, Loaded, Reading, Result
from shipsight.core.errors import ShipsightError
from shipsight.core.metadata import METADATA_KEY, Metadata
from shipsight.core.onnx_files import open_session
from shipsight.core.parallel import map_ahead
from shipsight.core.results import UNKNOWN_REASONS, UnknownReason
from shipsight.data.fingerprints import SKETCH_WIDTH
from shipsight.recognizer.seen import SeenPhotos

SEEN_KEY = "shipsight.seen"


class OnnxBackend:
    def __init__(self, session: Any) -> None:
        self._session = session
        present = {output.name for output in session.get_outputs()}
        self._outputs = [name for name in ("probabilities", "unknown_score", "box", "reason") if name in present]

    def read(self, pictures: list[np.ndarray]) -> list[Reading]:
        return [self._read(pixels) for pixels in pictures]

    def inspect(self, pixels: np.ndarray) -> Insight:
        return Insight(self._read(pixels))

    def run_over(
        self, items: Iterable[Item], load: Callable[[Item], Loaded], run: Callable[[list[Loaded]], list[Result]]
    ) -> Iterator[Result]:
        return map_ahead(lambda item: run([load(item)])[0], items)

    def keep_to_one_core(self) -> None:
        pass

    def _read(self, pixels: np.ndarray) -> Reading:
        found = dict(zip(self._outputs, self._session.run(self._outputs, {"image": pixels}), strict=True))
        score = float(found["unknown_score"])
        box = tuple((found["box"] / (2 * pixels.shape[1::-1])).tolist()) if "box" in found else None
        # A graph of format version 1 gives no reason, but its score shows a blank picture.
        guessed: UnknownReason = "blank" if score > 0.9 * UNJUDGED_SCORE else "unfamiliar"
        reason = UNKNOWN_REASONS[found["reason"]] if "reason" in found else guessed
        return Reading(found["probabilities"], score, box, reason)


def read_onnx(path: Path) -> tuple[Metadata, OnnxBackend, SeenPhotos]:
    session = open_session(path)
    stored = session.get_modelmeta().custom_metadata_map
    if METADATA_KEY not in stored:
        raise ShipsightError(f"{path} is not a recogniser; a detector goes after --detector")
    metadata = Metadata.from_stored(stored[METADATA_KEY], path)
    try:
        sketches = np.frombuffer(base64.b64decode(stored[SEEN_KEY]), "<f4").reshape(-1, SKETCH_WIDTH)
    except (KeyError, ValueError):
        raise ShipsightError(f"{path} has damaged metadata") from None
    if session.get_outputs()[0].shape != [len(metadata.classes)]:
        raise ShipsightError(f"{path} is damaged: its graph doesn't match its metadata")
    return metadata, OnnxBackend(session), SeenPhotos(sketches, sketches[:0])
