"""A model as an ONNX graph, from one RGB picture to calibrated probabilities, an unknown flag, its reason and a box."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from shipsight.export.scene_graph import scene_graph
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
        return tuple(self.outputs(image).values())

    def outputs(self, image: Tensor) -> dict[str, Tensor]:
        logits, _, score, reason, box, plausibility, embedding, _ = self.model([image])
        box = None if box is None else box * size_of(image.permute(2, 0, 1).float()).repeat(2)
        batches = {"logits": logits, "raw_unknown_score": score, "reason": reason, "box": box}
        batches |= {"plausibility": plausibility, "embedding": embedding}
        return {name: batch[0] for name, batch in batches.items() if batch is not None}


def trace(model: CalibratedNetwork) -> Any:
    """The network, up to its logits. `model` must be on the CPU, in float32."""
    example = torch.zeros(200, 320, 3, dtype=torch.uint8)
    with torch.no_grad():
        outputs = list(_OnePicture(model).outputs(example))
    return to_graph(_OnePicture(model), example, outputs)


def encoder_nodes(traced: Any, network: CalibratedNetwork) -> set[str]:
    return nodes_within(traced, encoders_in(_OnePicture(network)))


def finish(traced: Any, finder: Any, source: Model, sharpness: float = 1, drift: float = 0) -> bytes:
    """Adds the last steps and the metadata, and the traced finder if there is one.

    `sharpness` and `drift` correct what quantising did to the calibration.
    """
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
    (embedding,) = (output.type.tensor_type for output in graph.output if output.name == "embedding")
    outputs = [
        ("probabilities", TensorProto.FLOAT, [len(metadata.classes)]),
        ("unknown", TensorProto.BOOL, []),
        ("unknown_score", TensorProto.FLOAT, []),
        ("box", TensorProto.FLOAT, [4]),
        ("reason", TensorProto.INT64, []),
        ("plausibility", TensorProto.FLOAT, []),
        ("embedding", TensorProto.FLOAT, [embedding.shape.dim[0].dim_value]),
    ]
    absent = {"box", "plausibility"} - {output.name for output in graph.output}
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(*output) for output in outputs if output[0] not in absent)
    if finder:
        model = scene_graph(model, finder, metadata)
    model.producer_name = PRODUCER
    helper.set_model_props(model, properties_of(source))
    return model.SerializeToString()
