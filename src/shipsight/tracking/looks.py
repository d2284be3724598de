"""Pools what the model makes of a vessel over its passage, and keeps its best picture."""

from dataclasses import dataclass, field
from itertools import product
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field

from shipsight.inference.classification import Classification
from shipsight.model.calibration import POOR_VIEWS, UnknownReason
from shipsight.reports.pictures import encoded
from shipsight.tracking.arrays import Vector
from shipsight.tracking.colours import colour_gap
from shipsight.tracking.portraits import Portrait

_FIRST_PAUSE, _LONGEST_PAUSE, _BETTER = 2, 30, 1.4


@dataclass
class Looks:
    count: int = 0
    taken_at: float = 0
    crop_quality: float = -1
    crop: Annotated[bytes, Field(exclude=True)] = b""  # a JPEG, which the journal stores on its own
    # By reason, the looks' weighted sums of 1, the unknown score, the plausibility and the log probabilities.
    clear: dict[UnknownReason, Vector] = field(default_factory=dict)
    partial: dict[UnknownReason, Vector] = field(default_factory=dict)  # cut off by the frame or another vessel
    portraits: dict[str, Portrait] = field(default_factory=dict)  # from the best look and the latest

    def wants_another(self, now: float, quality: float) -> bool:
        """Neighbouring frames say much the same, so looks get rarer, unless the view is far better than any before."""
        pause = min(_FIRST_PAUSE * 2 ** min(self.count - 1, 8), _LONGEST_PAUSE)
        return not self.count or now - self.taken_at >= pause or quality > _BETTER * self.crop_quality

    def add(
        self, crop: np.ndarray, result: Classification, portrait: Portrait, now: float, quality: float, clear: bool
    ) -> None:
        self.count, self.taken_at, sums = self.count + 1, now, self.clear if clear else self.partial
        look = np.r_[1, result.unknown_score, result.plausibility, np.log(result.probabilities.clip(min=1e-12))]
        sums[result.reason] = sums.get(result.reason, 0) + quality * look
        self.portraits["latest"] = portrait
        if quality > self.crop_quality:
            self.portraits["best"] = portrait
            self.crop, self.crop_quality = encoded(Image.fromarray(crop), quality=95), quality

    def absorb(self, later: Looks) -> None:
        self.count, self.taken_at = self.count + later.count, later.taken_at
        for ours, theirs in ((self.clear, later.clear), (self.partial, later.partial)):
            ours.update({reason: ours.get(reason, 0) + sums for reason, sums in theirs.items()})
        self.portraits["latest"] = later.portraits["latest"]
        if later.crop_quality > self.crop_quality:
            self.portraits["best"] = later.portraits["best"]
            self.crop, self.crop_quality = later.crop, later.crop_quality

    def resemblance(self, later: Looks) -> tuple[float, float]:
        """The best likeness of their portraits, and the least gap in their colours."""
        pairs = list(product(self.portraits.values(), later.portraits.values()))
        gaps = [float(colour_gap(ours.colours, theirs.colours)) for ours, theirs in pairs]
        return max(ours.likeness(theirs) for ours, theirs in pairs), min(gaps)

    def pooled(self) -> Classification:
        """A mean and not a product: looks at one vessel share their errors, so many don't justify certainty."""
        # A vessel that was seen well is not held to how it looked as a speck, or with only its bow in view.
        good = [{key: part[key] for key in part if key not in POOR_VIEWS} for part in (self.clear, self.partial)]
        sums = next(filter(None, [*good, self.clear, self.partial]))
        total = np.sum(list(sums.values()), axis=0)
        unknown_score, plausibility, *logarithms = total[1:] / total[0]
        shares, reason = np.exp(logarithms), max(sums, key=lambda reason: sums[reason][0])
        return Classification(shares / shares.sum(), unknown_score, None, reason, plausibility)
