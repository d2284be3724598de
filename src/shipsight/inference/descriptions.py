"""All that a model makes of a photo file, kept in the cache, for work that comes back to the same folder."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shipsight.core.cache import FeatureCache
from shipsight.core.errors import ImageError, ShipsightError, Unreadable
from shipsight.core.images import load_photo
from shipsight.data.examples import Example
from shipsight.data.fingerprints import digest_of, fingerprint
from shipsight.inference.classification import Classification
from shipsight.model.calibration import UNKNOWN_REASONS
from shipsight.model.model import Model
from shipsight.runtime.base import Arrays

_WIDTH = 4096


class Description(NamedTuple):
    features: np.ndarray  # as fine as this model can give
    embedding: np.ndarray | None = None
    classification: Classification | None = None
    trained_on: bool = False


def embedding_in(outputs: Arrays) -> np.ndarray:
    if outputs.get("embedding") is None:
        raise ShipsightError("this export is from an earlier shipsight and gives no embedding; export its model again")
    return outputs["embedding"]


def folded(features: np.ndarray) -> np.ndarray:
    """A count sketch of the last axis. It all but keeps inner products, in a fraction of the memory."""
    if (width := features.shape[-1]) <= _WIDTH:
        return features.astype(np.float32)
    signs = np.frombuffer(hashlib.shake_128(b"shipsight fold").digest(width), np.uint8) % 2 * np.float32(2) - 1
    padded = np.pad(features * signs, [(0, 0)] * (features.ndim - 1) + [(0, -width % _WIDTH)])
    return padded.reshape(*features.shape[:-1], -1, _WIDTH).sum(-2)


class Describer:
    def __init__(self, model: Model) -> None:
        self._model = model.thorough()
        self._cache = FeatureCache(f"{type(model.runtime).__name__} {model.metadata.stored()}")

    def describe(self, paths: Sequence[Path]) -> Iterator[Description | Unreadable]:
        return self._model.runtime.batcher.each(paths, self._description)

    def _description(self, path: Path) -> Description | Unreadable:
        try:
            digest = digest_of(example := Example(path, ""))
            if (stored := self._cache.get(digest)) is None:
                self._cache.put(digest, stored := self._outputs(example))
        except ImageError as error:
            return Unreadable(path=str(path), error=str(error))
        reason = UNKNOWN_REASONS[stored["reason"]]
        answer = Classification(stored["probabilities"], float(stored["unknown_score"]), None, reason)
        return Description(stored["features"], stored.get("embedding"), answer, bool(stored["trained_on"]))

    def _outputs(self, example: Example) -> Arrays:
        model = self._model
        pixels = load_photo(example.path, side=model.metadata.preprocessing.working_side).pixels
        (outputs,) = model.runtime.run([pixels])
        answer = Classification.of(outputs, pixels)
        # An export has only its embedding, and one of format version 1 only its answers.
        features = next(outputs[name] for name in ("features", "embedding", "probabilities") if name in outputs)
        return {name: outputs[name] for name in ("probabilities", "unknown_score", "embedding") if name in outputs} | {
            "features": folded(features).astype(np.float16),
            "reason": np.array(UNKNOWN_REASONS.index(answer.reason)),
            "trained_on": model.training_photos.among([fingerprint(example)], np.zeros(1))[0],
        }
