"""Quantises a graph's encoders to 8 bits, and measures what that does to its calibration."""

import logging
import math
import tempfile
from collections.abc import Collection, Iterable
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static
from scipy.optimize import minimize_scalar

from shipsight.core.errors import ShipsightError
from shipsight.inference.classification import Classification
from shipsight.metrics import log_softmax


def quantised(model: Any, nodes: Collection[str], pictures: Iterable[np.ndarray] | None) -> Any:
    """A transformer finds its ranges as it runs. Convolutions gain only from fixed ones, which `pictures` set."""
    model = _with_transposes_folded(model)
    # A block's matrices are wide and of round sizes. The patch embedding, the pooling and the classifier are not.
    weights = {item.name for item in model.graph.initializer if len(item.dims) == 2 and math.gcd(*item.dims) % 32 == 0}
    chosen = [node for node in model.graph.node if node.name in nodes]
    in_blocks = [node.name for node in chosen if node.op_type == "MatMul" and node.input[1] in weights]
    # 7-bit weights, because 8-bit products overflow on x86 processors without VNNI.
    options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    logging.disable(logging.WARNING)  # The quantiser gives advice through the root logger.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "model.onnx"
            if in_blocks:
                quantize_dynamic(model, path, ["MatMul"], nodes_to_quantize=in_blocks, **options)
            elif pictures is None:
                raise ShipsightError(
                    "quantising a convolutional network needs photos to set its ranges; add --data DATA"
                )
            else:
                inputs = ({"image": pixels} for pixels in pictures)
                reader: Any = SimpleNamespace(get_next=lambda: next(inputs, None))
                quantize_static(
                    model,
                    path,
                    reader,
                    op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
                    nodes_to_quantize=[node.name for node in chosen],
                    activation_type=QuantType.QUInt8,
                    **options,
                )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def _with_transposes_folded(original: Any) -> Any:
    """The exporter transposes large weights at run time, and the quantiser knows only those that are stored ready."""
    model = deepcopy(original)
    stored = {item.name: item for item in model.graph.initializer}
    folded: dict[str, str] = {}
    for node in list(model.graph.node):
        node.input[:] = [folded.get(name, name) for name in node.input]
        if node.op_type == "Transpose" and node.input[0] in stored and len(stored[node.input[0]].dims) == 2:
            name = folded[node.output[0]] = f"{node.input[0]}.transposed"
            stored[name] = onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(stored[node.input[0]]).T, name)
            model.graph.node.remove(node)
    used = {name for node in model.graph.node for name in node.input}
    kept = [deepcopy(item) for name, item in stored.items() if name in used]
    del model.graph.initializer[:], model.graph.value_info[:]
    model.graph.initializer.extend(kept)
    return model


def corrections(original: list[Classification], changed: list[Classification]) -> tuple[float, float]:
    """The factor on the logits, and the drift of the unknown score, that bring `changed` nearest to `original`.

    This needs no labels, so photos that the model was trained on serve as well as any.
    """
    targets = np.array([item.probabilities for item in original], float)
    logits = np.log(np.array([item.probabilities for item in changed], float).clip(min=1e-30))
    best = minimize_scalar(
        lambda factor: -(targets * log_softmax(factor * logits)).sum(), bounds=(0.5, 2), method="bounded"
    )
    drifts = [new.unknown_score - old.unknown_score for old, new in zip(original, changed, strict=True)]
    return float(best.x), float(np.median(drifts))
