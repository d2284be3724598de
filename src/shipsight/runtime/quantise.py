"""Quantises a graph's encoders to 8 bits."""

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
from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic, quantize_static

from shipsight.core.errors import ShipsightError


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


def with_scalings_folded(model: Any) -> Any:
    """A batch norm that is written as a product and a sum joins the convolution before it."""
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, path := Path(scratch) / "model.onnx")
        quant_pre_process(path, path, skip_symbolic_shape=True)
        return onnx.load(path)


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
