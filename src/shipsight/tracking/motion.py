"""A Kalman filter for a box that moves steadily. Its noise is in the box's own size, so one suits ships and specks."""

from dataclasses import dataclass, field

import numpy as np

from shipsight.core.boxes import centres_of
from shipsight.tracking.arrays import Vector

# Standard deviations, in sizes and seconds.
_JITTER, _FIRST_SPEED, _ACCELERATION, _MOST_DOUBT = 0.15, 1.0, 0.15, 1.2
_LEAST_UNIT = 0.015  # of the frame. A mast shakes by more than a speck's size.
_GROWTH = 0.5  # the newest box's share in the extent


@dataclass
class Motion:
    centre: Vector
    extent: Vector
    velocity: Vector = field(default_factory=lambda: np.zeros(2))
    covariance: Vector = field(default_factory=lambda: np.diag([_JITTER**2, _FIRST_SPEED**2]))  # the same on each axis

    @classmethod
    def at(cls, box: np.ndarray) -> Motion:
        return cls(centres_of(box), box[2:] - box[:2])

    @property
    def box(self) -> np.ndarray:
        return np.r_[self.centre - self.extent / 2, self.centre + self.extent / 2]

    @property
    def unit(self) -> np.ndarray:
        """Its size across and down, with a long hull made a little rounder."""
        return ((self.extent + np.sqrt(self.extent.prod())) / 2).clip(min=_LEAST_UNIT)

    def predict(self, seconds: float, warp: np.ndarray) -> None:
        """`warp` is the camera's own motion, as a 2 × 3 matrix."""
        self.centre = warp @ np.r_[self.centre + seconds * self.velocity, 1]
        step = np.array([[1, seconds], [0, 1]])
        noise = _ACCELERATION**2 * np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        self.covariance = step @ self.covariance @ step.T + noise
        self.covariance *= min(1, _MOST_DOUBT**2 / self.covariance[0, 0])

    def surprise(self, boxes: np.ndarray) -> np.ndarray:
        """The negative log likelihood of each one's centre, from 0 for a steady track that is just where expected."""
        variance = self.covariance[0, 0] + _JITTER**2
        distances = np.square((centres_of(boxes) - self.centre) / self.unit).sum(1)
        return distances / (2 * variance) + np.log(variance / (2 * _JITTER**2))

    def correct(self, box: np.ndarray) -> None:
        gain, error = self.covariance[0] / (self.covariance[0, 0] + _JITTER**2), centres_of(box) - self.centre
        self.centre, self.velocity = self.centre + gain[0] * error, self.velocity + gain[1] * error
        explained: np.ndarray = gain[:, None] * self.covariance[0]
        self.covariance = self.covariance - explained
        self.extent = self.extent + _GROWTH * (box[2:] - box[:2] - self.extent)

    def keep_within(self, box: np.ndarray) -> None:
        room: np.ndarray = box[2:] - box[:2]
        half = self.extent.clip(max=room) / 2
        self.centre = self.centre.clip(box[:2] + half, box[2:] - half)
