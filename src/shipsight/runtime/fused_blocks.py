"""DINOv2's blocks as ONNX Runtime's own fused 8-bit operators.

They run a fifth faster than a traced and quantised block, and leaving them out of the trace halves its time.
"""

from typing import Any

import numpy as np
import torch
from onnx import GraphProto, numpy_helper, parser
from torch import Tensor, nn

from shipsight.nn.encoders.dinov2 import DinoEncoder

_DOMAIN, _PLACEHOLDER = "com.microsoft", "ShipsightBlock"
# 7 bits, because 8-bit products overflow on x86 processors without VNNI.
_LEVELS = 63
_BLOCK = """
block (x) => (y) {{
    normed = LayerNormalization<epsilon = {epsilon:e}>(x, norm1_weight, norm1_bias)
    levels, step, zero = DynamicQuantizeLinear(normed)
    mixed = com.microsoft.QAttention<num_heads = {heads}>(levels, qkv_weight, qkv_bias, step, qkv_step, "", zero)
    attended = com.microsoft.DynamicQuantizeMatMul(mixed, proj_weight, proj_step, "", proj_bias)
    middle = Add(x, attended)
    renormed = LayerNormalization<epsilon = {epsilon:e}>(middle, norm2_weight, norm2_bias)
    wide = com.microsoft.DynamicQuantizeMatMul(renormed, fc1_weight, fc1_step, "", fc1_bias)
    active = Gelu(wide)
    narrow = com.microsoft.DynamicQuantizeMatMul(active, fc2_weight, fc2_step, "", fc2_bias)
    y = Add(middle, narrow)
}}
"""


class _Placeholder(nn.Module):
    """Keeps the block's parts within reach, as an encoder may read them."""

    def __init__(self, block: Any, number: int) -> None:
        super().__init__()
        self.attn, self.norm1, self._number = block.attn, block.norm1, number

    def forward(self, tokens: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            return tokens
        return torch.onnx.ops.symbolic(
            f"{_DOMAIN}::{_PLACEHOLDER}",
            [tokens],
            {"number": self._number},
            dtype=tokens.dtype,
            shape=tokens.shape,
            version=1,
        )


def with_placeholders(network: nn.Module) -> list[Any]:
    """Changes the network, so that it is fit only for tracing. Returns the blocks that were taken out."""
    taken: list[Any] = []
    for encoder in [module for module in network.modules() if isinstance(module, DinoEncoder)]:
        for depth, block in enumerate(encoder.vit.blocks):
            encoder.vit.blocks[depth] = _Placeholder(block, len(taken))
            taken.append(block)
    return taken


def fill_placeholders(model: Any, blocks: list[Any]) -> None:
    graph, nodes = model.graph, []
    weights = [_weights_of(block) for block in blocks]
    for use, node in enumerate(graph.node):
        if node.op_type != _PLACEHOLDER:
            nodes.append(node)
            continue
        block = blocks[number := node.attribute[0].i]
        text = _BLOCK.format(epsilon=block.norm1.eps, heads=block.attn.num_heads)
        outer = {"": "", "x": node.input[0], "y": node.output[0]} | {
            key: f"block{number}/{key}" for key in weights[number]
        }
        for part in parser.parse_graph(text).node:
            for names in (part.input, part.output):
                names[:] = [outer.get(name, f"use{use}/{name}") for name in names]
            nodes.append(part)
    filled = GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(filled.node)
    for number, own in enumerate(weights):
        graph.initializer.extend(numpy_helper.from_array(own[key], f"block{number}/{key}") for key in own)


def _weights_of(block: Any) -> dict[str, np.ndarray]:
    weights = {
        f"{norm}_{part}": block.get_parameter(f"{norm}.{part}")
        for norm in ("norm1", "norm2")
        for part in ("weight", "bias")
    }
    layers = {
        "qkv": (block.attn.qkv, None),
        "proj": (block.attn.proj, block.ls1),
        "fc1": (block.mlp.fc1, None),
        "fc2": (block.mlp.fc2, block.ls2),
    }
    for name, (layer, scaling) in layers.items():
        gain, step = getattr(scaling, "gamma", 1), layer.weight.abs().amax(1).clamp(min=1e-12) / _LEVELS
        levels = (layer.weight.T / step).round().to(torch.int8)
        weights |= {f"{name}_weight": levels, f"{name}_step": gain * step, f"{name}_bias": gain * layer.bias}
    return {name: values.contiguous().numpy() for name, values in weights.items()}
