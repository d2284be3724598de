"""Traces a module that takes one picture into an ONNX graph."""

import ast
import io
import logging
import warnings
from collections.abc import Iterable
from contextlib import redirect_stderr
from typing import Any

import torch
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError, first_line
from shipsight.runtime.onnx_runtime import PRODUCER


def to_graph(module: nn.Module, example: Tensor, outputs: list[str], any_size: bool = True, fold: bool = True) -> Any:
    """Each node's name starts with that of the module it came from. Without `fold`, each weight keeps its name."""
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    sides = {0: "height", 1: "width"} if any_size else None
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()), torch.no_grad():
            program = torch.onnx.export(
                module.eval(),
                (example,),
                input_names=["image"],
                output_names=outputs,
                dynamic_shapes=(sides,),
                optimize=fold,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ShipsightError(f"ONNX can't express this network: {first_line(cause)[:200]}") from None
    assert program
    model = program.model_proto
    model.producer_name, graph = PRODUCER, model.graph
    for node in graph.node:
        scopes = {item.key: item.value for item in node.metadata_props}.get("pkg.torch.onnx.name_scopes", "[]")
        node.name = "/".join([*ast.literal_eval(scopes)[-2:-1], node.name])
    # The exporter's notes hold stack traces, and so the paths of this machine.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    return model


def nodes_within(model: Any, modules: Iterable[str]) -> set[str]:
    """The nodes of a traced graph that came from these submodules, named as `named_modules` names them."""
    prefixes = tuple(name + end for name in modules for end in "./")
    return {node.name for node in model.graph.node if node.name.startswith(prefixes)}
