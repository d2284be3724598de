"""A network that squeezes the whole picture to one size, and runs a body and a head on it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.head import Head
from shipsight.nn.network import Inspection, Network, Output, cast_matrices, lead_of_best, mixed_precision, softened
from shipsight.nn.patches import cut_fractions, planar
from shipsight.nn.trunk import averaged


class Features(NamedTuple):
    vector: Tensor  # batch × width, for the head
    summary: Tensor  # batch × a few thousand at most, for novelty
    # Each batch × channels × height × width over the whole picture, all of one size. Give them only if the vector
    # depends on the picture through these alone; without them, `explain` paints over parts of the picture instead.
    maps: tuple[Tensor, ...] = ()
    attention: Mapping[str, Tensor] = MappingProxyType({})  # each batch × height × width, or batch × channels
    box: Tensor | None = None
    # The maps of the stage before last. Tuning leaves them general enough to tell a vessel from anything else.
    middle: Tensor | None = None


class Body(nn.Module):
    """Maps a normalised batch to `Features`."""

    width: int
    middle_width = 0  # 0 if it gives no `middle`, and its summary serves instead
    # Whether its own output decides where it samples the picture. That magnifies rounding, so it predicts in float32.
    steers = False


class ScoringBody(Body):
    """A body with classifiers of its own. Its vector is the class scores, and it needs no head."""


class Classifier(Network):
    def __init__(self, body: Body, head: Head | nn.Identity, size: tuple[int, int], backbone: Any) -> None:
        """`size` is width and height. `backbone` is the timm model whose pixel statistics the body expects."""
        super().__init__(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        self.body: Any = body.to(memory_format=torch.channels_last)
        self.head: Any = head
        self.size, self.gist = size, slice(-body.middle_width, None)
        self.working_side = 2 * max(size)
        self.precision = torch.float32

    def use_precision(self, dtype: torch.dtype) -> None:
        self.precision = torch.float32 if self.body.steers else dtype
        cast_matrices(self.body, self.precision)

    def forward(self, images: list[Tensor]) -> Output:
        with mixed_precision(self.mean.device, self.precision):
            return self.classify(self.prepare(torch.stack([self.resize(image) for image in images])))

    def resize(self, image: Tensor) -> Tensor:
        """height × width × 3 in, 3 × height × width out. Nothing is cropped: a hull's ends tell types apart."""
        whole = torch.tensor([0.0, 0.0, 1.0, 1.0], device=image.device)
        return cut_fractions(planar(image), whole, self.size[1], self.size[0])

    def prepare(self, pixels: Tensor) -> Tensor:
        return self.normalise(pixels).contiguous(memory_format=torch.channels_last)

    def classify(self, batch: Tensor) -> Output:
        return self._output(self.body(batch))

    def inspect(self, image: Tensor) -> Inspection:
        """The evidence is each map times its gradient, summed over channels (HiResCAM)."""
        with torch.enable_grad(), mixed_precision(self.mean.device, self.precision):
            features = self.body(self.prepare(self.resize(image)[None]).requires_grad_())
            output = self._output(features)
        evidence = None
        if features.maps:
            with torch.enable_grad():
                slopes = torch.autograd.grad(lead_of_best(output.scores), features.maps)
            parts = [(maps.float() * slope).sum(1)[0] for maps, slope in zip(features.maps, slopes, strict=True)]
            evidence = softened(torch.stack(parts).sum(0))
        attention = {name: values[0] for name, values in features.attention.items()}
        spatial = {name: values - values.min() for name, values in attention.items() if values.ndim == 2}
        return Inspection(
            output, evidence, spatial, {name: attention[name] for name in attention if name not in spatial}
        )

    def _output(self, features: Features) -> Output:
        parts = [features.summary, *([] if features.middle is None else [averaged(features.middle)])]
        embedding = torch.cat([F.normalize(part.float(), dim=1) for part in parts], dim=1)
        return Output(self.head(features.vector).float(), embedding, features.box)
