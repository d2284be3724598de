"""A model as an ONNX graph, from one RGB picture to calibrated probabilities, an unknown flag, its reason and a box."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from shipsight.export.scene_graph import scene_graph
from shipsight.model.calibrated_network import CalibratedNetwork, CalibratedOutput
from shipsight.model.model import Model
from shipsight.model.onnx_file import properties_of
from shipsight.nn.encoders.base import encoders_in
from shipsight.nn.patches import planar, size_of
from shipsight.nn.quality import view_quality
from shipsight.runtime.branching import branch
from shipsight.runtime.onnx_runtime import PRODUCER, THOROUGH
from shipsight.runtime.tracing import nodes_within, to_graph

_GLANCE, _ZOOM = "glance_", "zoom_"


class OnePicture(nn.Module):
    def __init__(self, model: CalibratedNetwork) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.outputs(image).values())

    def outputs(self, image: Tensor) -> dict[str, Tensor]:
        """A model that can stop at the glance gives both of its answers, and `finish` makes the second optional."""
        model, pictures = self.model, [planar(image)]
        if not model.calibration.early_exit:
            return _named(model([image]), pictures[0])
        glance, early = model.at_a_glance(pictures, view := view_quality([image]))
        assert early.zoomed is not None
        paths = {_GLANCE: early, _ZOOM: model.zooming_in(pictures, view, glance)}
        both = {prefix + key: value for prefix in paths for key, value in _named(paths[prefix], pictures[0]).items()}
        return both | {"doubt": early.zoomed[0]}


def _named(output: CalibratedOutput, picture: Tensor) -> dict[str, Tensor]:
    box = None if output.relative_box is None else output.relative_box * size_of(picture).repeat(2)
    batches = {"logits": output.logits, "raw_unknown_score": output.unknown_score, "box": box}
    batches |= {name: getattr(output, name) for name in ("reason", "plausibility", "embedding", "features")}
    return {name: batch[0] for name, batch in batches.items() if batch is not None}


def trace(model: CalibratedNetwork, fold: bool = True) -> Any:
    """The network, up to its logits. `model` must be on the CPU, in float32."""
    example = torch.zeros(200, 320, 3, dtype=torch.uint8)
    with torch.no_grad():
        outputs = list(OnePicture(model).outputs(example))
    return to_graph(OnePicture(model), example, outputs, fold=fold)


def encoder_nodes(traced: Any, network: CalibratedNetwork) -> set[str]:
    return nodes_within(traced, encoders_in(OnePicture(network)))


def finish(
    traced: Any, finder: Any, source: Model, sharpness: float = 1, drift: float = 0, features: bool = False
) -> bytes:
    """Adds the last steps and the metadata, and the traced finder if there is one.

    `sharpness` and `drift` correct what quantising did to the calibration.
    """
    model = deepcopy(traced)
    graph, metadata = model.graph, source.metadata
    shapes = {output.name.removeprefix(_ZOOM): output.type.tensor_type.shape for output in graph.output}
    if metadata.calibration.early_exit:
        _zoom_only_in_doubt(graph)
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
        ("box", TensorProto.FLOAT, [4]),
        ("reason", TensorProto.INT64, []),
        ("plausibility", TensorProto.FLOAT, []),
        ("embedding", TensorProto.FLOAT, [shapes["embedding"].dim[0].dim_value]),
        *[("zoomed", TensorProto.BOOL, [])] * bool(metadata.calibration.early_exit),
        *[("features", TensorProto.FLOAT, [shapes["features"].dim[0].dim_value])] * features,
    ]
    absent = {"box", "plausibility"} - shapes.keys()
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(*output) for output in outputs if output[0] not in absent)
    if finder:
        model = scene_graph(model, finder, metadata)
    model.producer_name = PRODUCER
    helper.set_model_props(model, properties_of(source))
    return model.SerializeToString()


def _zoom_only_in_doubt(graph: Any) -> None:
    graph.input.append(helper.make_tensor_value_info(THOROUGH, TensorProto.BOOL, []))
    graph.initializer.append(numpy_helper.from_array(np.array(False), THOROUGH))
    graph.node.append(helper.make_node("Or", ["doubt", THOROUGH], ["zoomed"]))
    names = [output.name.removeprefix(_ZOOM) for output in graph.output if output.name.startswith(_ZOOM)]
    branch(graph, "zoomed", {name: _GLANCE + name for name in names}, {name: _ZOOM + name for name in names})
