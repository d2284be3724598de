"""The default method's network: encode a glance and a zoom, pool their tokens, and classify."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shipsight.nn.heads import NamePrior
from shipsight.nn.networks.base import Inspection, Network, Output
from shipsight.nn.patches import planar
from shipsight.nn.pooling import TokenPooling
from shipsight.nn.saliency import contributions, patch_map, patch_saliency
from shipsight.nn.views import EncodedViews, ViewEncoders


class ZoomNetwork(Network):
    unrelated_cosine = 0.12

    def __init__(
        self,
        encoders: ViewEncoders,
        poolings: Sequence[TokenPooling],
        classes: int,
        name_prior: NamePrior | None = None,
    ) -> None:
        """Each encoder has a pooling. The first's must keep its summary, and the prior reads the last's."""
        super().__init__(encoders.locator.encoder.vit)
        self.encoders, self.name_prior = encoders, name_prior
        self.poolings: Any = nn.ModuleList(poolings)
        self.classifier = nn.Linear(sum(pooling.out_features for pooling in poolings), classes)
        self.glance_classifier: nn.Linear | None = None  # for answering without the zoom
        self.generic = slice(poolings[0].covariance.out_features, poolings[0].out_features)

    def forward(self, images: list[Tensor]) -> Output:
        return self.classify(self.encoders(images))

    def pool(self, encoded: list[EncodedViews]) -> Tensor:
        pairs = zip(self.poolings, encoded, strict=True)
        return torch.cat([pool(views.tokens, views.weights, views.summary) for pool, views in pairs], dim=1)

    def classify(self, encoded: list[EncodedViews]) -> Output:
        features = self.pool(encoded)
        return Output(self.logits(features, encoded[-1].summary), features, encoded[0].box)

    def logits(self, features: Tensor, summaries: Tensor) -> Tensor:
        logits = self.classifier(features)
        return logits + self.name_prior(summaries) if self.name_prior else logits

    def classify_glance(self, encoded: list[EncodedViews]) -> Output:
        assert self.glance_classifier
        features = self.pool(encoded)
        return Output(self.glance_classifier(features), features, encoded[0].box)

    def inspect(self, image: Tensor, label: int | None = None) -> Inspection:
        return self._inspect(image, self.encoders([image]), self.classify, label)

    def inspect_glance(self, image: Tensor, label: int | None = None) -> Inspection:
        return self._inspect(image, [self.encoders.locator.glance([planar(image)])], self.classify_glance, label)

    def _inspect(
        self,
        image: Tensor,
        encoded: list[EncodedViews],
        classify: Callable[[list[EncodedViews]], Output],
        label: int | None,
    ) -> Inspection:
        """A patch is salient if the class's lead grows with that patch's weight in the pooling."""
        with torch.enable_grad():
            weights = [views.weights.requires_grad_() for views in encoded]
            output = classify(encoded)
        cells, glance = torch.cat([views.cells[0] for views in encoded]), self.encoders.locator.glance_tokens
        saliency = patch_saliency(torch.cat(contributions(output.logits, weights, label), dim=1)[0], cells, image)
        parts = {"Attention at a glance": slice(glance)}
        if weights[0].shape[1] > glance:
            parts["Attention in the zoom"] = slice(glance, weights[0].shape[1])
        attention = {name: patch_map(weights[0][0, part], cells[part], image) for name, part in parts.items()}
        return Inspection(output, saliency, attention, {})
