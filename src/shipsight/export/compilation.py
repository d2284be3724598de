"""Makes the quick copy of a model: ONNX graphs for this machine's ONNX Runtime, with DINOv2 in 8 bits."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from shipsight.core.cache import FeatureCache
from shipsight.core.errors import ShipsightError
from shipsight.export.graph import OnePicture, finish, trace
from shipsight.model.calibration import Calibration
from shipsight.model.model import Model
from shipsight.runtime.devices import CPU, choose_device, freeze_on
from shipsight.runtime.fused_blocks import fill_placeholders, with_placeholders
from shipsight.runtime.onnx_runtime import OnnxRuntime
from shipsight.runtime.tracing import to_graph

# Drawings leave 0.10 and 0.42 unexplained, and their unknown scores rise by 0.9. Photos leave more, and rise by 0.1.
_LEAST_DISTANCE, _LEAST_VARIANCE = 0.12, 0.5


def compiled(model: Model, cache: FeatureCache) -> dict[str, np.ndarray]:
    """By the name of the model's part. One that ONNX can't express or run is left out, and stays in torch."""
    graphs: dict[str, np.ndarray] = {"has_gpu": np.array(choose_device() != CPU)}
    for part, make in {"runtime": _recogniser, "finder": _finder}.items():
        with suppress(ShipsightError):
            if getattr(model, part):
                OnnxRuntime(content := make(model, cache))
                graphs[part] = np.frombuffer(content, np.uint8)
    return graphs


def _recogniser(model: Model, cache: FeatureCache) -> bytes:
    network: Any = deepcopy(model.network)
    freeze_on(network, CPU, torch.float32)
    blocks = [] if _is_narrow(network.calibration) else with_placeholders(network)
    network.calibration = _Numbers(network.calibration)
    layout = model.metadata.method, model.metadata.settings, len(network.novelty.centre)
    fill_placeholders(
        traced := _graph_of(OnePicture(network), layout, lambda: trace(network, fold=False), cache), blocks
    )
    return finish(traced, None, model, features=True)


def _is_narrow(calibration: Calibration) -> bool:
    """Among photos this alike, the noise of 8 bits would look like novelty, and known ones would be flagged."""
    return calibration.distance.mean < _LEAST_DISTANCE and calibration.variance.mean < _LEAST_VARIANCE


def _finder(model: Model, cache: FeatureCache) -> bytes:
    assert model.metadata.finder
    module, example = _OneScene(deepcopy(model.finder_network)), torch.zeros(450, 800, 3, dtype=torch.uint8)
    layout = model.metadata.finder.settings
    return _graph_of(
        module, layout, lambda: to_graph(module, example, ["boxes", "scores"], fold=False), cache
    ).SerializeToString()


def _graph_of(module: nn.Module, layout: object, trace: Callable[[], Any], cache: FeatureCache) -> Any:
    """Tracing takes ten seconds. So a graph is kept without its weights, and serves every model of the same layout."""
    weights = dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers(remove_duplicate=False))
    key = repr((layout, sorted(weights)))
    if stored := cache.get(key):
        model = onnx.load_from_string(stored["graph"].tobytes())
    else:
        model = trace()
        del model.graph.value_info[:]  # Their shapes count this model's classes and photos.
        for item in model.graph.initializer:
            if item.name in weights:
                item.CopyFrom(onnx.TensorProto(name=item.name))
        cache.put(key, {"graph": np.frombuffer(model.SerializeToString(), np.uint8)})
    for item in model.graph.initializer:
        if item.name in weights:
            item.CopyFrom(onnx.numpy_helper.from_array(weights[item.name].detach().numpy(), item.name))
    return model


class _Numbers(nn.Module):
    """A record whose numbers are weights, so that a trace doesn't fix them."""

    def __init__(self, record: BaseModel) -> None:
        super().__init__()
        for name, value in record:
            if isinstance(value, float | int | tuple):
                self.register_buffer(name, torch.tensor(value, dtype=torch.float32))
            else:
                setattr(self, name, _Numbers(value) if isinstance(value, BaseModel) else value)


class _OneScene(nn.Module):
    def __init__(self, finder: nn.Module) -> None:
        super().__init__()
        self.finder = finder

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(batch[0] for batch in self.finder([image]))
