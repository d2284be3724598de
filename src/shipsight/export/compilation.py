"""Makes the quick copy of a model: ONNX graphs for this machine's ONNX Runtime, with any transformer in 8 bits."""

from contextlib import suppress
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError
from shipsight.export.graph import finish, trace
from shipsight.model.model import Model
from shipsight.runtime.devices import CPU, choose_device, freeze_on
from shipsight.runtime.fused_blocks import fill_placeholders, with_placeholders
from shipsight.runtime.onnx_runtime import OnnxRuntime
from shipsight.runtime.tracing import to_graph


def compiled(model: Model) -> dict[str, np.ndarray]:
    """By the name of the model's part. One that ONNX can't express or run is left out, and stays in torch."""
    graphs = {"has_gpu": np.array(choose_device() != CPU)}
    for part, make in {"runtime": _recogniser, "finder": _finder}.items():
        with suppress(ShipsightError):
            if getattr(model, part):
                OnnxRuntime(content := make(model))
                graphs[part] = np.frombuffer(content, np.uint8)
    return graphs


def _recogniser(model: Model) -> bytes:
    freeze_on(network := deepcopy(model.network), CPU, torch.float32)
    blocks = with_placeholders(network)
    fill_placeholders(traced := trace(network), blocks)
    return finish(traced, None, model, features=True)


def _finder(model: Model) -> bytes:
    example = torch.zeros(450, 800, 3, dtype=torch.uint8)
    return to_graph(_OneScene(deepcopy(model.finder_network)), example, ["boxes", "scores"]).SerializeToString()


class _OneScene(nn.Module):
    def __init__(self, finder: nn.Module) -> None:
        super().__init__()
        self.finder = finder

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(batch[0] for batch in self.finder([image]))
