"""How the whole picture moved since the frame before, as it does from a drone or a deck."""

import cv2
import numpy as np

_LEAST_POINTS, _LEAST_AGREEING = 12, 0.5
_STILL = 0.004  # of the frame. Ripples drift by less, and would otherwise add up.


class CameraMotion:
    def __init__(self) -> None:
        self._before: np.ndarray | None = None
        self._points: np.ndarray | None = None

    def since_last(self, preview: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """A 2 × 3 matrix on fractions, from the optical flow of corners that are on no target."""
        grey = cv2.pyrDown(cv2.cvtColor(preview, cv2.COLOR_RGB2GRAY))
        size, background = np.array(grey.shape[::-1]), np.ones_like(grey)
        for left, top, right, bottom in (boxes * np.tile(size, 2) + (-3, -3, 4, 4)).clip(min=0).astype(int):
            background[top:bottom, left:right] = 0
        before, points, self._before = self._before, self._points, grey
        self._points = cv2.goodFeaturesToTrack(grey, 120, 0.01, 10, mask=background)
        if before is None or points is None or len(points) < _LEAST_POINTS:
            return np.eye(2, 3)
        moved, *_ = cv2.calcOpticalFlowPyrLK(before, grey, points, points.copy())
        matrix, agreeing = cv2.estimateAffinePartial2D(points, moved, ransacReprojThreshold=1.5)
        if matrix is None or agreeing.mean() < _LEAST_AGREEING:
            return np.eye(2, 3)
        warp = matrix * np.r_[size, 1] / size[:, None]
        shifts = (warp - np.eye(2, 3)) @ np.array([[0, 1], [0, 1], [1, 1]])
        return warp if np.abs(shifts).max() > _STILL else np.eye(2, 3)
