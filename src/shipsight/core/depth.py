"""Brings deep pictures to 8 bits by one rule, whether they are grey or colour, stills or frames."""

import math

import numpy as np

_MOST_SAMPLES = 4_000_000


def levels_of(values: np.ndarray) -> tuple[float, float]:
    """Thermal and machine-vision cameras use part of their range. Percentiles ignore their dead pixels."""
    step = sample_step(*values.shape[:2])
    sample = values[::step, ::step]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, [0.01, 99.99]) if finite.size else (0, 1)
    return float(low), float(high)


def sample_step(height: int, width: int) -> int:
    return math.ceil(math.sqrt(height * width / _MOST_SAMPLES))


def stretched(values: np.ndarray, levels: tuple[float, float] | None = None) -> np.ndarray:
    low, high = levels or levels_of(values)
    scaled = (values.astype(np.float32) - low) * (255 / max(high - low, 1e-30))
    return np.nan_to_num(scaled).round().clip(0, 255).astype(np.uint8)


def array_in_8_bits(values: np.ndarray) -> np.ndarray:
    """Programs also hold ordinary pictures as floats from 0 to 1, or from 0 to 255 in a wider type."""
    if values.dtype == np.uint8:
        return values
    low, high = values.min(), values.max()
    ordinary = values.dtype != np.uint16 and low >= 0 and high <= 255
    if ordinary and (high <= 1 or values.ndim == 3 or not (values % 1).any()):
        return stretched(values, (0, 1 if high <= 1 else 255))
    return stretched(values)
