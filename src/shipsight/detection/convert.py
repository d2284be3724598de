"""Turns a transformers detector (DETR, D-FINE, RT-DETR and the like) into one ONNX graph."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import AutoImageProcessor, AutoModelForObjectDetection, logging

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.hub import fetch
from shipsight.data.drawings import KINDS, draw_scene
from shipsight.detection.format import FINDS_KEY, MIN_SCORE_KEY, OUTPUTS
from shipsight.nn.patches import planar
from shipsight.runtime.quantise import quantised, with_scalings_folded
from shipsight.runtime.tracing import nodes_within, to_graph

# From above, a COCO detector takes small craft for surfboards, and water buses for buses or trains.
BOAT_LIKE = ("boat", "surfboard", "bus", "train")
_DETR_MIN_SCORE = 0.85  # Its softmax is far surer of itself than its successors' sigmoids.
# The exporter names the backbone's layers by two paths.
_BACKBONE = ("model.model.backbone.model", "model.backbone.model")
_FILES = ("model.safetensors", "config.json", "preprocessor_config.json")


class _Vessels(nn.Module):
    def __init__(self, model: Any, processor: Any, wanted: list[int]) -> None:
        super().__init__()
        self.model, self.wanted = model, wanted
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0.0] * 3, [1.0] * 3)
        self.mean, self.std = (255 * torch.tensor(values).view(3, 1, 1) for values in (mean, std))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        found = self.model(pixel_values=((planar(image) - self.mean) / self.std)[None])
        logits = found.logits[0]
        # DETR has one more class, for no object. Its successors score each class on its own.
        if logits.shape[1] > self.model.config.num_labels:
            scores = logits.softmax(1)[:, self.wanted].sum(1)
        else:
            scores = logits.sigmoid()[:, self.wanted].amax(1)
        return box_convert(found.pred_boxes[0], "cxcywh", "xyxy"), scores


def converted(source: str, int8: bool) -> bytes:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # ONNX can't express D-FINE's assertions about tensors.
    option = "--detector FOLDER, or use a file that `shipsight detector` made"
    folder = Path(source) if Path(source).is_dir() else fetch(source, _FILES, option)
    try:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        model = AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
    except Exception as error:  # transformers raises many types on files that it can't use.
        raise ShipsightError(f"{source} is not a detector that transformers can load: {first_line(error)}") from None
    labels = {int(index): name for index, name in model.config.id2label.items()}
    # A general detector is asked only for what looks like a boat. One trained for the sea is asked for all it knows.
    general = {"boat", "car", "dog"} <= {name.lower() for name in labels.values()}
    wanted = {index: name for index, name in labels.items() if not general or name.lower() in BOAT_LIKE}
    fixed = [processor.size.get(side) for side in ("height", "width")]
    example = torch.zeros(*(fixed if all(fixed) else (288, 512)), 3, dtype=torch.uint8)
    graph = to_graph(_Vessels(model, processor, list(wanted)), example, OUTPUTS, any_size=not all(fixed))
    if int8:
        graph = _with_backbone_in_8_bits(graph)
    graph.metadata_props.add(key=FINDS_KEY, value=json.dumps(["boat"] if general else list(wanted.values())))
    if model.config.model_type == "detr":
        graph.metadata_props.add(key=MIN_SCORE_KEY, value=str(_DETR_MIN_SCORE))
    return graph.SerializeToString()


def _with_backbone_in_8_bits(graph: Any) -> Any:
    """Drawings set its ranges, so that no photo is needed. Photos gave no better boxes."""
    folded = with_scalings_folded(graph)
    scenes = (np.array(draw_scene(KINDS[seed : seed + 4], seed, (400, 225))[0]) for seed in range(4))
    return quantised(folded, nodes_within(folded, _BACKBONE), scenes)
