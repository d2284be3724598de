"""Draws the finder's training crops: around targets, around its own false alarms, and anywhere."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from shipsight.core.boxes import areas_of, centres_of, shares_inside, sizes_of
from shipsight.fitting.gradient.loader import MEMORY_BYTES
from shipsight.methods.finder.pasting import backdrop_from, pasted
from shipsight.methods.finder.scenes import BoxedScene
from shipsight.nn.dense_loss import IGNORED, TARGET
from shipsight.nn.networks.finder import look_scales

_ANYWHERE, _FALSE_ALARMS = 0.15, 0.25  # shares of the crops
_AS_A_LOOK, _AS_SEARCHED = 0.5, 0.3  # shares of those around a box
_LEAST_SIZE, _USUAL_SIZE = 2.5, 9  # pixels
_WHOLE, _PARTLY = 0.7, 0.45  # shares of a box that are in view
_STRETCH = 0.125
_FOOTAGE_WEIGHT = 2


class Window(NamedTuple):
    corner: np.ndarray  # in the scene's pixels
    scales: np.ndarray  # across and down

    def place(self, boxes: np.ndarray) -> np.ndarray:
        """From the scene's pixels to the crop's."""
        return (boxes - np.tile(self.corner, 2)) * np.tile(self.scales, 2)


class Drawn(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray  # boxes × 5


class CropSampler:
    def __init__(self, scenes: Sequence[BoxedScene], side: int, crop: int) -> None:
        self._scenes, self._side, self._crop = scenes, side, crop
        by_label = defaultdict(list)
        for index, scene in enumerate(scenes):
            for label, box in zip(scene.labels, scene.boxes, strict=True):
                by_label[label].append((index, box))
        # The detector's boxes have no label. They are from the camera itself, so they count as several classes.
        turns = [*sorted(by_label.keys() - {""}), *[""] * (_FOOTAGE_WEIGHT * len(by_label) * ("" in by_label))]
        self._targets = [by_label[label] for label in turns]
        self._whole = [index for index, scene in enumerate(scenes) if scene.boxed_by != "zoom"]
        pixels = np.mean([math.prod(scene.size) * min(1, 2 * side / max(scene.size)) ** 2 for scene in scenes])
        self._pyramid = lru_cache(int(MEMORY_BYTES / (6 * pixels)))(self._decoded)

    def batch(self, count: int, false_alarms: np.ndarray, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Planar pixels, and boxes as the loss takes them. A false alarm is a scene's index and a box."""
        drawn = [self._mirrored(self._draw(false_alarms, random), random) for _ in range(count)]
        boxes = np.zeros((count, max(1, *(len(item.boxes) for item in drawn)), 5), np.float32)
        for row, item in zip(boxes, drawn, strict=True):
            row[: len(item.boxes)] = item.boxes
        pixels = torch.from_numpy(np.stack([item.pixels for item in drawn])).permute(0, 3, 1, 2)
        return _toned(pixels.float(), random), torch.from_numpy(boxes)

    def _draw(self, false_alarms: np.ndarray, random: np.random.Generator) -> Drawn:
        chance = random.random()
        if chance < _ANYWHERE:
            return self._anywhere(random)
        if chance < _ANYWHERE + _FALSE_ALARMS and len(false_alarms):
            row = false_alarms[random.integers(len(false_alarms))]
            index, box = int(row[0]), row[1:]
        else:
            kind = self._targets[random.integers(len(self._targets))]
            index, box = kind[random.integers(len(kind))]
        scene, window = self._scenes[index], self._around(box, self._finest(index), random)
        drawn = self._cut(index, window)
        if scene.boxed_by == "zoom":
            return self._in_a_scene(drawn, window.place(np.r_[0, 0, scene.size]), random)
        return drawn

    def _around(self, box: np.ndarray, finest: float, random: np.random.Generator) -> Window:
        extent, size, chance = box[2:] - box[:2], sizes_of(box), random.random()
        if chance < _AS_A_LOOK:
            scales = look_scales(torch.from_numpy(box)[None], self._crop)[0].numpy() * _between(0.7, 1.4, random)
        elif chance > 1 - _AS_SEARCHED and size * finest < 24:
            scales = finest * _between(0.8, 1.3, random)
        else:
            largest = float(min(0.7 * self._crop / size, 0.95 * self._crop / extent.max(), 6))
            scales = _between(np.min([_USUAL_SIZE / size, largest / 2, 0.8 * finest]), largest, random)
        scales = scales * math.exp(random.normal(0, _STRETCH)) ** np.array([1, -1])
        room = 0.4 * np.maximum(self._crop - extent * scales, 16)
        return Window(centres_of(box) - (self._crop / 2 + room * random.uniform(-1, 1, 2)) / scales, scales)

    def _anywhere(self, random: np.random.Generator) -> Drawn:
        if not self._whole or random.random() > 3 * len(self._whole) / len(self._scenes):
            scene = self._scenes[index := int(random.integers(len(self._scenes)))]
            if scene.boxed_by == "zoom":
                return Drawn(backdrop_from(self._pyramid(index)[0], scene, self._crop, random), np.empty((0, 5)))
        size = np.array(self._scenes[index := self._whole[random.integers(len(self._whole))]].size)
        scale = _between(self._crop / size.max(), 1.3 * self._finest(index), random)
        spare = size - self._crop / scale
        corner = (random.random(2) * size - self._crop / 2 / scale).clip(spare.clip(max=0), spare.clip(min=0))
        return self._cut(index, Window(corner, np.full(2, scale)))

    def _in_a_scene(self, subject: Drawn, kept: np.ndarray, random: np.random.Generator) -> Drawn:
        """Puts a scene around a photo of one subject. An empty patch shows that edges mean nothing."""
        behind, decoy = self._anywhere(random), self._anywhere(random)
        if not len(decoy.boxes) and not len(behind.boxes):
            place = kept + np.tile(random.uniform(-0.7, 0.7, 2) * self._crop, 2)
            behind = behind._replace(pixels=pasted(decoy.pixels, behind.pixels, place))
        behind.boxes[shares_inside(behind.boxes[:, :4], kept[None])[:, 0] > 1 - _WHOLE, 4] = IGNORED
        boxes = np.concatenate([subject.boxes, behind.boxes])
        return Drawn(pasted(subject.pixels, behind.pixels, kept), boxes)

    def _cut(self, index: int, window: Window) -> Drawn:
        scene, pyramid, (corner, scales) = self._scenes[index], self._pyramid(index), window
        # The smallest copy that hardly needs enlarging, so that shrinking doesn't alias.
        needed = 0.78 * math.sqrt(scales.prod()) * scene.size[0]
        image = next((level for level in reversed(pyramid) if level.width >= needed), pyramid[0])
        across, down = np.array(image.size) / scene.size
        affine = across / scales[0], 0, across * corner[0], 0, down / scales[1], down * corner[1]
        image = image.transform((self._crop,) * 2, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)

        whole = window.place(np.concatenate([scene.boxes, scene.ignored]))
        boxes, is_target = whole.clip(0, self._crop), np.arange(len(whole)) < len(scene.boxes)
        in_view = areas_of(boxes) / (areas_of(whole) + 1e-9)
        taught = is_target & (in_view > _WHOLE) & (sizes_of(whole) > _LEAST_SIZE)
        # A small part of a target that is too large for this scale is background, which stops parts being found.
        is_part = is_target & (in_view <= _PARTLY) & ((whole[:, 2:] - whole[:, :2]).max(1) >= 0.7 * self._crop)
        flagged = np.column_stack([boxes, np.where(taught, TARGET, IGNORED)])
        return Drawn(np.asarray(image), flagged[(in_view > 0) & ~is_part])

    def _mirrored(self, drawn: Drawn, random: np.random.Generator) -> Drawn:
        if random.random() < 0.5:
            return drawn
        x0, y0, x1, y1, flag = drawn.boxes.T
        return Drawn(drawn.pixels[:, ::-1], np.column_stack([self._crop - x1, y0, self._crop - x0, y1, flag]))

    def _finest(self, index: int) -> float:
        return min(1, self._side / max(self._scenes[index].size))

    def _decoded(self, index: int) -> list[Image.Image]:
        levels = [Image.fromarray(self._scenes[index].pixels(self._side))]
        while min(levels[-1].size) > 32:
            levels.append(levels[-1].resize([side // 2 for side in levels[-1].size], Image.Resampling.BOX))
        return levels


def _between(low: float, high: float, random: np.random.Generator) -> float:
    return low * (high / low) ** random.random()


def _toned(pixels: Tensor, random: np.random.Generator) -> Tensor:
    """Another saturation, contrast, brightness and white balance for each crop."""

    def factors(low: float, high: float, channels: int = 1) -> Tensor:
        return torch.from_numpy(random.uniform(low, high, (len(pixels), channels, 1, 1))).float()

    grey = pixels.mean(1, keepdim=True)
    mean = grey.mean((2, 3), keepdim=True)
    toned = torch.lerp(mean, torch.lerp(grey, pixels, factors(0.3, 1.5)), factors(-0.5, 0.4).exp())
    return (toned * (factors(-0.35, 0.25) + factors(-0.08, 0.08, 3)).exp()).clamp(0, 255)
