"""Runs an ONNX graph, without torch. Each call keeps to one core, and the batcher runs several side by side."""

import os
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.outputs import starts_with
from shipsight.runtime.base import Arrays, Runtime
from shipsight.runtime.batching import Batcher

PRODUCER = "shipsight"
# The optional input of a graph that can stop early.
THOROUGH = "always_zoom"
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# How protobuf writes the producer's name, which is the file's second field.
ONNX_SIGNATURE = b"\x12" + bytes([len(PRODUCER)]) + PRODUCER.encode()


class OnnxRuntime(Runtime):
    def __init__(self, source: Path | bytes, device: str = "cpu") -> None:
        self._session, self.batcher = _open_session(source, device), Batcher()
        self.inputs, self.outputs = (
            {item.name: item for item in listed} for listed in (self._session.get_inputs(), self._session.get_outputs())
        )
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._given: dict[str, np.ndarray] = {}
        self._names = {name: name for name in self.outputs}

    def run(self, pictures: list[np.ndarray]) -> list[Arrays]:
        results = (self._session.run(list(self._names), {"image": pixels} | self._given) for pixels in pictures)
        return [dict(zip(self._names.values(), arrays, strict=True)) for arrays in results]

    def variant(self, given: dict[str, np.ndarray], names: dict[str, str]) -> OnnxRuntime:
        """The same graph, with values for its optional inputs, and only some outputs, under other names."""
        other = copy(self)
        other._given, other._names = given, names
        return other

    def thorough(self) -> OnnxRuntime:
        optional = {item.name for item in self._session.get_overridable_initializers()}
        return self.variant(self._given | {THOROUGH: np.array(True)}, self._names) if THOROUGH in optional else self


def _providers(available: list[str], device: str) -> list[Any]:
    kind, _, index = device.partition(":")
    if _CUDA in available and (device in ("auto", "cuda") or (kind == "cuda" and index.isdecimal())):
        return [(_CUDA, {"device_id": int(index or os.environ.get("LOCAL_RANK", "0"))}), _CPU]
    if device not in ("auto", "cpu"):
        raise ShipsightError(
            f"this ONNX Runtime can't use '{device}'; install onnxruntime-gpu for CUDA, or use the original model file"
        )
    return [_CPU]


def _open_session(source: Path | bytes, device: str) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For Windows, and for a program that loaded it before shipsight.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    providers = _providers(onnxruntime.get_available_providers(), device)
    try:
        return onnxruntime.InferenceSession(source, options, providers)
    except Exception as error:  # Its errors share no base class.
        if isinstance(source, bytes):
            raise ShipsightError(f"ONNX Runtime can't run this graph: {first_line(error)}") from None
        cause = (
            "is truncated or damaged; copy it again" if starts_with(source, ONNX_SIGNATURE) else "is not an ONNX file"
        )
        raise ShipsightError(f"{source} {cause}") from None
