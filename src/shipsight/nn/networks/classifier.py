"""A network that squeezes the whole picture to one size, and runs a body and a head on it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.encoders.body import Body, Features
from shipsight.nn.encoders.trunk import averaged
from shipsight.nn.heads import Head
from shipsight.nn.networks.base import Inspection, Network, Output
from shipsight.nn.patches import cut_fractions, planar, whole_frames
from shipsight.nn.precision import mixed_precision
from shipsight.nn.saliency import contributions, softened


class Classifier(Network):
    def __init__(self, body: Body, head: Head | nn.Identity, size: tuple[int, int], backbone: Any) -> None:
        """`size` is width and height. `backbone` is the timm model whose pixel statistics the body expects."""
        super().__init__(backbone)
        self.body: Any = body.to(memory_format=torch.channels_last)
        self.head: Any = head
        self.size, self.generic = size, slice(-body.middle_width, None)
        self.working_side = 2 * max(size)

    def forward(self, images: list[Tensor]) -> Output:
        with mixed_precision(self.mean.device, self.body.precision):
            return self.classify(self.prepare(torch.stack([self.resize(image) for image in images])))

    def resize(self, image: Tensor) -> Tensor:
        """height × width × 3 in, 3 × height × width out. Nothing is cropped: a hull's ends tell types apart."""
        return cut_fractions(planar(image), whole_frames([image])[0], self.size[1], self.size[0])

    def prepare(self, pixels: Tensor) -> Tensor:
        return self.normalise(pixels).contiguous(memory_format=torch.channels_last)

    def classify(self, batch: Tensor) -> Output:
        return self._output(self.body(batch))

    def inspect(self, image: Tensor, label: int | None = None) -> Inspection:
        """The saliency is each map times its gradient, summed over channels (HiResCAM)."""
        with torch.enable_grad(), mixed_precision(self.mean.device, self.body.precision):
            features = self.body(self.prepare(self.resize(image)[None]).requires_grad_())
            output = self._output(features)
        saliency = None
        if features.maps:
            parts = [part.sum(1)[0] for part in contributions(output.logits, features.maps, label)]
            saliency = softened(torch.stack(parts).sum(0))
        attention = {name: values[0] for name, values in features.attention.items()}
        spatial = {name: values - values.min() for name, values in attention.items() if values.ndim == 2}
        return Inspection(
            output, saliency, spatial, {name: attention[name] for name in attention if name not in spatial}
        )

    def _output(self, features: Features) -> Output:
        parts = [features.summary, *([] if features.middle is None else [averaged(features.middle)])]
        embedding = torch.cat([F.normalize(part.float(), dim=1) for part in parts], dim=1)
        return Output(self.head(features.vector).float(), embedding, features.box)
