"""On a CPU, a model file answers through a quicker copy of its network, made on first use and kept in the cache."""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from shipsight.core.cache import FeatureCache
from shipsight.core.code import code_digest
from shipsight.core.errors import ShipsightError
from shipsight.core.progress import Progress
from shipsight.model.metadata import DEFAULT_METHOD, FORMAT_VERSION, Metadata
from shipsight.model.model import Model
from shipsight.model.stored import StoredModel
from shipsight.runtime.base import Arrays, Runtime
from shipsight.runtime.batching import Batcher
from shipsight.runtime.onnx_runtime import OnnxRuntime


def open_quickly(path: Path, device: str, progress: Progress) -> Model:
    copies = _Copies(stored := StoredModel.at(path), device, progress)
    if not (_is_wanted() and _suits(stored.metadata) and copies.runs_on_cpu()):
        return copies.original()
    metadata = stored.metadata.model_copy(update={"format_version": FORMAT_VERSION})
    finder = copies.of("finder") if metadata.finder else None
    return Model(metadata, copies.of("runtime"), stored.training_photos, finder, stored.exemplars)


class QuickCopy(Runtime):
    """What only torch can do, such as explaining or saving, goes to the original."""

    def __init__(self, copy: Callable[[], Runtime], original: Callable[[], Any]) -> None:
        self._copy, self._original, self.batcher = cache(copy), original, Batcher()

    def original(self) -> Any:
        return self._original()

    def run(self, pictures: list[np.ndarray]) -> list[Arrays]:
        return self._copy().run(pictures)

    def inspect(self, pictures: list[np.ndarray]) -> list[Arrays]:
        return list(map(self.original().account_for, pictures, self.run(pictures), strict=True))

    def thorough(self) -> QuickCopy:
        return QuickCopy(lambda: self._copy().thorough(), lambda: self.original().thorough())

    def prepare(self) -> None:
        self._copy()


class _Copies:
    """The graphs of a model's recogniser and finder. Each of these, and the original, is opened when first needed."""

    def __init__(self, stored: StoredModel, device: str, progress: Progress) -> None:
        self._stored, self._device, self._progress, self._lock = stored, device, progress, threading.RLock()
        self._original: Model | None = None
        self._graphs: dict[str, np.ndarray] | None = None
        self._opened: dict[str, Runtime] = {}

    def runs_on_cpu(self) -> bool:
        if self._device not in ("auto", "cpu"):
            return False
        self._cache, self._key = FeatureCache(_machine()), hashlib.sha256(self._stored.content).hexdigest()
        self._graphs = self._cache.get(self._key)
        if self._graphs and (self._device == "cpu" or not self._graphs["has_gpu"]):
            return True
        return self.original().network.network.mean.is_cpu

    def original(self) -> Model:
        with self._lock:
            if not self._original:
                from shipsight.model.model_file import build_model

                self._original = build_model(self._stored, self._device)
            return self._original

    def of(self, part: str) -> QuickCopy:
        return QuickCopy(lambda: self._open(part), lambda: getattr(self.original(), part))

    def _open(self, part: str) -> Runtime:
        with self._lock:
            if not self._graphs:
                from shipsight.export.compilation import compiled

                self._progress.say("Preparing a quicker copy of the model for this machine. This happens once.")
                self._graphs = compiled(self.original(), self._cache)
                self._cache.put(self._key, self._graphs)
            if part not in self._opened:
                graph = self._graphs.pop(part, None)
                self._opened[part] = getattr(self.original(), part) if graph is None else OnnxRuntime(graph.tobytes())
            return self._opened[part]


def _suits(metadata: Metadata) -> bool:
    """Only DINOv2-S is known to bear 8 bits: SigLIP loses half of its accuracy. `mobile` stays in float32."""
    settings = metadata.settings
    is_small = str(settings.get("backbone")).startswith("vit_small") and settings.get("quality") != "best"
    return metadata.method == "mobile" or (metadata.method == DEFAULT_METHOD and is_small)


def _is_wanted() -> bool:
    if (setting := os.environ.get("SHIPSIGHT_RUNTIME") or "auto") not in ("auto", "torch"):
        raise ShipsightError(f"SHIPSIGHT_RUNTIME is auto or torch, not '{setting}'")
    return setting == "auto"


def _machine() -> str:
    """All that could change the copy, or bring a GPU, as far as can be told without torch."""
    gpu = shutil.which("nvidia-smi"), os.environ.get("CUDA_VISIBLE_DEVICES")
    return repr((code_digest(), version("torch"), version("onnxruntime"), gpu))
