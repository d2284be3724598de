"""Where a vessel has been in the picture."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from shipsight.tracking.arrays import Vector
from shipsight.tracking.motion import Motion

Direction = Literal["left", "right", "up", "down"]
Waypoint = tuple[float, float, float]  # seconds, x and y

_MOST_WAYPOINTS, _LONGEST_LEG = 32, 0.25


def direction_of(shift: np.ndarray) -> Direction:
    """`shift` is in pixels."""
    across, down = shift
    return ("right" if across > 0 else "left") if abs(across) >= abs(down) else "down" if down > 0 else "up"


@dataclass
class Course:
    """A leg is the vessel's own size, so neither a restless box nor a swing at anchor makes one."""

    waypoints: list[Waypoint] = field(default_factory=list)
    direction: Direction | None = None  # of the last leg
    origin: Vector | None = None  # where it was first seen, carried along with the background as the camera moves
    moved: bool = False  # both in the picture and against the background

    @property
    def velocity(self) -> np.ndarray:
        """Over the last two legs."""
        seconds, *shift = np.subtract(self.waypoints[-1], self.waypoints[-3:][0])
        return np.array(shift) / (seconds or 1)

    def pan(self, warp: np.ndarray) -> None:
        if self.origin is not None:
            self.origin = warp @ np.r_[self.origin, 1]

    def follow(self, motion: Motion, now: float, size: np.ndarray) -> None:
        leg = motion.unit.clip(max=_LONGEST_LEG)
        if self.origin is None:
            self.origin = motion.centre
        else:
            shift = motion.centre - self.waypoints[-1][1:]
            if np.hypot(*(shift / leg)) < 1:
                return
            self.direction = direction_of(shift * size)
            self.moved |= bool(np.hypot(*((motion.centre - self.origin) / leg)) >= 1)
        if len(self.waypoints) >= _MOST_WAYPOINTS:
            del self.waypoints[1::2]
        x, y = motion.centre.tolist()
        self.waypoints.append((now, x, y))
