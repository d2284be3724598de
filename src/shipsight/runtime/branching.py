"""Turns a traced graph that computes two answers into one that computes the second only when it is wanted."""

from collections.abc import Mapping
from typing import Any

from onnx import GraphProto, helper


def branch(graph: Any, condition: str, first: Mapping[str, str], second: Mapping[str, str]) -> None:
    """Each mapping is from a new value's name to its source. `second` is taken where `condition` is true.

    What only the second needs moves inside an `If`. The weights stay outside, so that both share them.
    """
    needed, shared, own = {condition, *first.values()}, list[Any](), list[Any]()
    for node in reversed(graph.node):
        if needed.isdisjoint(node.output):
            own.append(node)
        else:
            needed.update(node.input)
            shared.append(node)

    def arm(name: str, nodes: list[Any], sources: Mapping[str, str]) -> Any:
        ends = [helper.make_node("Identity", [sources[key]], [f"{name}/{key}"]) for key in first]
        outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in ends]
        return helper.make_graph([*nodes, *ends], name, [], outputs)

    arms = {"then_branch": arm("second", own[::-1], second), "else_branch": arm("first", [], first)}
    nodes = GraphProto(node=[*shared[::-1], helper.make_node("If", [condition], list(first), **arms)])
    inside = {name for node in own for name in node.output}
    outside = GraphProto(value_info=[item for item in graph.value_info if item.name not in inside])
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes.node)
    graph.value_info.extend(outside.value_info)
