"""Joins a recogniser's graph and a finder's into one that goes from a frame to named boxes.

By default it names the whole picture, as any other export does. Its optional input `task` asks for more.
"""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import compose, helper, numpy_helper, parser
from torch import Tensor, nn

from shipsight.detection.detector import LEAST_SCORE
from shipsight.detection.framing import least_named, windows_on
from shipsight.model.calibration import UNKNOWN_REASONS
from shipsight.model.metadata import Metadata
from shipsight.model.onnx_file import FIND, NAME
from shipsight.nn.networks.finder import FinderNetwork
from shipsight.nn.patches import size_of
from shipsight.runtime.onnx_runtime import THOROUGH
from shipsight.runtime.tracing import to_graph

# FINDER and RECOGNISER stand for the two graphs. The loop carries the recogniser's own outputs, for the whole picture.
_GRAPH = """
scene (uint8[height, width, 3] image, int64 task, float min_score{optional})
=> ({own_typed}, float[N, 4] boxes, float[N, 4] relative_boxes, float[N] detection_scores, int64[N] labels,
    float[N] confidences, bool[N] unknowns, int64[N] reasons)
<int64 name_task = {{{name}}}, int64 find_task = {{{find}}}, int64 none = {{-1}}, int64 too_small = {{{too_small}}},
 int64 speck_label = {{{speck_label}}}, float speck_confidence = {{{speck_confidence}}}, float least = {{{least}}},
 float one = {{1}}, int64[1] first = {{0}}, int64[2] sides = {{0, 1}}>
{{
    is_whole = Equal(task, name_task)
    all_fractions, all_scores, all_windows, all_large = If(is_whole) <
        then_branch = whole () => (float[?, 4] w_boxes, float[?] w_scores, int64[?, 4] w_windows, bool[?] w_large) {{
            w_boxes = Constant<value = float[1, 4] {{0, 0, 1, 1}}>()
            w_scores = Constant<value = float[1] {{1}}>()
            w_windows = Constant<value = int64[1, 4] {{0, 0, 1000000, 1000000}}>()
            w_large = Cast<to = 9>(w_scores)
        }},
        else_branch = parts () => (float[?, 4] f_boxes, float[?] f_scores, int64[?, 4] f_windows, bool[?] f_large) {{
            f_boxes, f_scores, f_windows, f_large = FINDER(image)
        }}
    >
    floor = Max(min_score, least)
    passes = GreaterOrEqual(all_scores, floor)
    fractions = Compress<axis = 0>(all_fractions, passes)
    scores = Compress<axis = 0>(all_scores, passes)
    windows = Compress<axis = 0>(all_windows, passes)
    large = Compress<axis = 0>(all_large, passes)
    count = Size(scores)
    only_finds = Equal(task, find_task)
    names = Not(only_finds)
    {own}, each_factor, each_label, each_confidence, each_unknown, each_reason = Loop(count, "", {own_first}) <
        body = target (int64 at, bool going, {own_in})
        => (bool still_going, {own_out}, float factor, int64 label, float confidence, bool flagged, int64 cause) {{
            still_going = Identity(going)
            is_large = Gather(large, at)
            is_named = And(is_large, names)
            {own_next}, factor, label, confidence, flagged, cause = If(is_named) <
                then_branch = named () => ({own_made}, float n_factor, int64 n_label, float n_confidence,
                                           bool n_flagged, int64 n_cause) {{
                    window = Gather(windows, at)
                    start_places = Constant<value = int64[2] {{1, 0}}>()
                    end_places = Constant<value = int64[2] {{3, 2}}>()
                    starts = Gather(window, start_places)
                    ends = Gather(window, end_places)
                    crop = Slice(image, starts, ends, sides)
                    {own_named} = RECOGNISER(crop{passed_on})
                    n_factor = Identity({factor})
                    n_label = ArgMax<keepdims = 0>(made_probabilities)
                    n_confidence = ReduceMax<keepdims = 0>(made_probabilities)
                    n_flagged = Identity(made_unknown)
                    n_cause = Identity(made_reason)
                }},
                else_branch = speck () => ({own_kept}, float s_factor, int64 s_label, float s_confidence,
                                           bool s_flagged, int64 s_cause) {{
                    {own_keeping}
                    s_factor = Identity(one)
                    s_label = Identity(speck_label)
                    s_confidence = Identity(speck_confidence)
                    s_flagged = Equal(speck_label, none)
                    s_cause = Identity(too_small)
                }}
            >
        }}
    >
    judged = Mul(scores, each_factor)
    listed = GreaterOrEqual(judged, floor)
    relative_boxes = Compress<axis = 0>(fractions, listed)
    detection_scores = Compress<axis = 0>(judged, listed)
    labels = Compress<axis = 0>(each_label, listed)
    confidences = Compress<axis = 0>(each_confidence, listed)
    unknowns = Compress<axis = 0>(each_unknown, listed)
    reasons = Compress<axis = 0>(each_reason, listed)
    shape = Shape(image)
    size_places = Constant<value = int64[4] {{1, 0, 1, 0}}>()
    whole_size = Gather(shape, size_places)
    size = Cast<to = 1>(whole_size)
    boxes = Mul(relative_boxes, size)
}}
"""


class _Windows(nn.Module):
    def __init__(self, finder: FinderNetwork, metadata: Metadata) -> None:
        super().__init__()
        self.finder, self._metadata = finder, metadata

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        (fractions,), (scores,) = self.finder([image])
        size = size_of(image.permute(2, 0, 1)[:1].float())
        boxes = fractions * size.repeat(2)
        large = (boxes[:, 2:] - boxes[:, :2]).amax(1) >= least_named(self._metadata)
        return fractions, scores, windows_on(boxes, size, self._metadata.framing, torch).long(), large


def trace_finder(finder: FinderNetwork, metadata: Metadata) -> Any:
    """`finder` must be on the CPU."""
    example = torch.zeros(450, 800, 3, dtype=torch.uint8)
    return to_graph(_Windows(finder, metadata), example, ["boxes", "scores", "windows", "large"])


def scene_graph(recogniser: Any, finder: Any, metadata: Metadata) -> Any:
    assert metadata.finder
    own = {output.name: output.type.tensor_type for output in recogniser.graph.output}
    stops_early = bool(metadata.calibration.early_exit)
    graph = parser.parse_graph(_text(own, len(metadata.classes), stops_early))
    _expand(graph, {"RECOGNISER": recogniser.graph, "FINDER": finder.graph})
    defaults: dict[str, np.ndarray] = {
        "task": np.array(NAME, np.int64),
        "min_score": np.array(metadata.finder.min_score, np.float32),
    }
    if stops_early:
        defaults[THOROUGH] = np.array(False)
    for name, kind in own.items():
        shape = [dim.dim_value for dim in kind.shape.dim]
        defaults[f"first_{name}"] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(kind.elem_type))
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in defaults.items())
    opsets = {item.domain: item for item in [*finder.opset_import, *recogniser.opset_import]}
    return helper.make_model(graph, opset_imports=opsets.values(), ir_version=recogniser.ir_version)


def _text(own: dict[str, Any], classes: int, stops_early: bool) -> str:
    def listed(prefix: str) -> str:
        return ", ".join(prefix + name for name in own)

    def typed(prefix: str) -> str:
        return ", ".join(
            f"{onnx.TensorProto.DataType.Name(kind.elem_type).lower()}"
            f"{[dim.dim_value for dim in kind.shape.dim] or ''} {prefix}{name}"
            for name, kind in own.items()
        )

    return _GRAPH.format(
        optional=f", bool {THOROUGH}" * stops_early,
        passed_on=f", {THOROUGH}" * stops_early,
        own=listed(""),
        own_typed=typed(""),
        own_first=listed("first_"),
        own_in=typed("last_"),
        own_next=listed("next_"),
        own_out=typed("next_"),
        own_named=listed("made_"),
        own_made=typed("made_"),
        own_kept=typed("kept_"),
        own_keeping="\n".join(f"kept_{name} = Identity(last_{name})" for name in own),
        factor="made_plausibility" if "plausibility" in own else "one",
        name=NAME,
        find=FIND,
        too_small=UNKNOWN_REASONS.index("too_small"),
        speck_label=0 if classes == 1 else -1,
        speck_confidence=int(classes == 1),
        least=LEAST_SCORE,
    )


def _expand(graph: Any, parts: dict[str, Any]) -> None:
    """Puts each part's own nodes and weights in place of the node that stands for it, at any depth."""
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _expand(attribute.g, parts)
        if node.op_type not in parts:
            nodes.append(node)
            continue
        prefix = f"{node.op_type.lower()}/"
        # Unless told of them first, ONNX leaves the weights' old names inside branches.
        weights = {item.name: prefix + item.name for item in parts[node.op_type].initializer}
        part = compose.add_prefix_graph(parts[node.op_type], prefix, name_map=weights)
        inputs = dict(zip((item.name for item in part.input), node.input, strict=True))
        nodes += [*(helper.make_node("Identity", [given], [name]) for name, given in inputs.items()), *part.node]
        pairs = zip(part.output, node.output, strict=True)
        nodes += [helper.make_node("Identity", [made.name], [name]) for made, name in pairs]
        graph.initializer.extend(item for item in part.initializer if item.name not in inputs)
    expanded = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(expanded.node)
