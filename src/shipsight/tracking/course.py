"""Where a vessel has been in the picture."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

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
    direction: Direction | None = None  # of the last leg. None if it has never moved.

    @property
    def velocity(self) -> np.ndarray:
        """Over the last two legs."""
        seconds, *shift = np.subtract(self.waypoints[-1], self.waypoints[-3:][0])
        return np.array(shift) / (seconds or 1)

    def follow(self, motion: Motion, now: float, size: np.ndarray) -> None:
        if self.waypoints:
            shift = motion.centre - self.waypoints[-1][1:]
            if np.hypot(*(shift / motion.unit.clip(max=_LONGEST_LEG))) < 1:
                return
            self.direction = direction_of(shift * size)
        if len(self.waypoints) >= _MOST_WAYPOINTS:
            del self.waypoints[1::2]
        x, y = motion.centre.tolist()
        self.waypoints.append((now, x, y))
