"""A model as an ONNX graph, from one RGB picture to calibrated probabilities, an unknown flag, its reason and a box."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from shipsight.model.calibrated_network import CalibratedNetwork
from shipsight.model.model import Model
from shipsight.model.onnx_file import properties_of
from shipsight.nn.encoders.base import encoders_in
from shipsight.nn.patches import size_of
from shipsight.runtime.onnx_runtime import PRODUCER
from shipsight.runtime.tracing import nodes_within, to_graph


class _OnePicture(nn.Module):
    def __init__(self, model: CalibratedNetwork) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        logits, _, score, reason, box = self.model([image])
        size = size_of(image.permute(2, 0, 1).float()).repeat(2)
        return logits[0], score[0], reason[0], *([] if box is None else [box[0] * size])


def trace(model: CalibratedNetwork) -> Any:
    """The network, up to its logits. `model` must be on the CPU, in float32."""
    example = torch.zeros(200, 320, 3, dtype=torch.uint8)
    with torch.no_grad():
        outputs = ["logits", "raw_unknown_score", "reason", "box"][: len(_OnePicture(model)(example))]
    return to_graph(_OnePicture(model), example, outputs)


def encoder_nodes(traced: Any, network: CalibratedNetwork) -> set[str]:
    return nodes_within(traced, encoders_in(_OnePicture(network)))


def finish(traced: Any, source: Model, sharpness: float = 1, drift: float = 0) -> bytes:
    """Adds the last steps and the metadata. `sharpness` and `drift` correct what quantising did to the calibration."""
    model = deepcopy(traced)
    graph, metadata = model.graph, source.metadata
    constants = {"sharpness": sharpness, "drift": drift, "threshold": metadata.calibration.threshold()}
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()
    )
    graph.node.extend(
        [
            helper.make_node("Mul", ["logits", "sharpness"], ["recalibrated"]),
            helper.make_node("Softmax", ["recalibrated"], ["probabilities"]),
            helper.make_node("Sub", ["raw_unknown_score", "drift"], ["unknown_score"]),
            helper.make_node("Greater", ["unknown_score", "threshold"], ["unknown"]),
        ]
    )
    outputs = [
        ("probabilities", TensorProto.FLOAT, [len(metadata.classes)]),
        ("unknown", TensorProto.BOOL, []),
        ("unknown_score", TensorProto.FLOAT, []),
        *[("box", TensorProto.FLOAT, [4])] * any(output.name == "box" for output in graph.output),
        ("reason", TensorProto.INT64, []),
    ]
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(*output) for output in outputs)
    model.producer_name = PRODUCER
    helper.set_model_props(model, properties_of(source))
    return model.SerializeToString()
