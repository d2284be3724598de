"""Makes a video of 50 crossings: real vessels, cut out of their photos, on real water."""

from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from shipsight.data.sources import read_sources

WIDTH, HEIGHT, RATE = 960, 540, 10
LINE = (0.5, 0, 0.5, 1)
# The far lane passes behind an island that lies on the line. The other two overlap.
WATERLINES, ISLAND = {"far": 130, "middle": 300, "near": 325}, (350, 20, 610, 150)
TRIPS = {"plain": 26, "hidden": 10, "returning": 5, "dithering": 4, "turning back": 3}


@dataclass
class Vessel:
    label: str
    picture: Image.Image  # heading either way, as it was photographed
    waterline: int
    times: list[float]
    places: list[float]  # of its middle
    crossings: list[str]
    trip: str

    def box(self, now):
        left = np.interp(now, self.times, self.places) - self.picture.width / 2
        top = self.waterline - self.picture.height + np.sin(2 * now + self.times[0])
        return np.array([left, top, left + self.picture.width, top + self.picture.height])


def cut_outs(photos, random):
    """Large, long vessels that GrabCut parts from their background."""
    images = [image for image in read_sources(photos).images if image.split == "test"]
    for at in random.permutation(len(images)):
        for item in images[at].objects[:1] if len(images[at].objects) == 1 else ():
            left, top, right, bottom = (round(edge / 2) for edge in item.box)
            if right - left < 150 or right - left < 1.5 * (bottom - top):
                continue
            photo = Image.open(images[at].path).convert("RGB").reduce(2)
            frame, box = (max(0, left - 15), max(0, top - 15), right + 15, bottom + 15), (left, top, right, bottom)
            part, inner = np.asarray(photo.crop(frame)), (left - frame[0], top - frame[1], right - left, bottom - top)
            cv2.setRNGSeed(0)
            mask = cv2.grabCut(part, None, inner, None, None, 2, cv2.GC_INIT_WITH_RECT)[0] % 2
            cut = Image.fromarray(part)
            cut.putalpha(Image.fromarray(255 * mask).filter(ImageFilter.MaxFilter(3)).filter(ImageFilter.BoxBlur(1)))
            cut = cut.crop(np.subtract(box, 2 * frame[:2]).tolist())
            if (np.asarray(cut)[..., 3] > 128).mean() > 0.3 and (np.asarray(cut)[..., 3] > 128).any(0).mean() > 0.9:
                yield item.label, cut


def traffic(photos, seed):
    random = np.random.default_rng(seed)
    pictures = list(cut_outs(photos, random))
    trips = random.permutation([trip for trip, number in TRIPS.items() for _ in range(number)])
    vessels, free = [], dict.fromkeys(WATERLINES, 2.0)
    for number, trip in enumerate([*trips, "moored", "moored"]):
        label, picture = pictures[number % len(pictures)]
        length = int(random.integers(110, 170))
        picture = picture.resize((length, round(length * picture.height / picture.width)), Image.Resampling.LANCZOS)
        if trip == "moored":  # One swings on the line itself.
            times, middle = np.arange(0, 3600, 6.0), WIDTH / 2 if number % 2 else 150
            vessels.append(Vessel(label, picture, 510, times, middle + 15 * (-1) ** (times // 6), [], trip))
            continue
        lane = "far" if trip == "hidden" else min(["middle", "near"], key=free.get)
        outside, speed, way = (WIDTH + length) / 2, random.uniform(45, 95), random.choice([-1, 1])
        offsets = {
            "returning": [-outside, outside + 6 * speed, -outside],
            "dithering": [-outside, *[0.4 * length, -0.4 * length] * 3, outside],
            "turning back": [-outside, 0.2 * length, -outside],
        }.get(trip, [-outside, outside])
        # A turn is taken slowly.
        speeds = [speed, *[speed / 3] * (len(offsets) - 3), speed] if len(offsets) > 2 else speed
        times = free[lane] + np.r_[0, np.cumsum(np.abs(np.diff(offsets)) / speeds)]
        places = WIDTH / 2 + way * np.array(offsets)
        # Vessels pass and overtake, but none keeps behind another for so long that a person would miss it.
        while lane != "far" and any(_seconds_abreast(other, times, places) > 5 for other in vessels[-6:]):
            times += 1
        free[lane] = times[-1] + random.uniform(20, 40) * (lane == "far") + random.uniform(0, 2)
        crossings = ["right", "left"][::way][: {"returning": 2, "turning back": 0}.get(trip, 1)]
        picture = ImageOps.mirror(picture) if way < 0 else picture
        vessels.append(Vessel(label, picture, WATERLINES[lane], times, places, crossings, trip))
    return sorted(vessels, key=lambda vessel: vessel.waterline)


def _seconds_abreast(other, times, places):
    both = np.arange(max(times[0], other.times[0]), min(times[-1], other.times[-1]), 0.25)
    gaps = np.abs(np.interp(both, times, places) - np.interp(both, other.times, other.places))
    return 0.25 * (gaps < other.picture.width).sum() * (other.waterline != WATERLINES["far"])


def film(vessels, drone_clip: Path, path: Path):
    """The water is an empty corner of the drone clip, played to and fro, and the island a piece of its shore."""
    with av.open(drone_clip) as clip:
        frames = [frame.to_image() for number, frame in enumerate(clip.decode(video=0)) if number % 3 == 0]
    water = [frame.resize((WIDTH, HEIGHT), box=(1200, 675, 1920, 1080)) for frame in frames]
    island, water = frames[-1].crop((1660, 90, 1920, 220)), water + water[::-1]
    seconds = max(vessel.times[-1] for vessel in vessels if vessel.trip != "moored") + 2
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", RATE, {"preset": "ultrafast"}, width=WIDTH, height=HEIGHT)
        for number in range(round(seconds * RATE)):
            scene, now = water[number % len(water)].copy(), number / RATE
            for vessel in vessels:
                if vessel.times[0] <= now <= vessel.times[-1]:
                    scene.paste(vessel.picture, vessel.box(now)[:2].round().astype(int).tolist(), vessel.picture)
            scene.paste(island, ISLAND[:2])
            video.mux(stream.encode(av.VideoFrame.from_image(scene)))
        video.mux(stream.encode())
