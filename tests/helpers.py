import csv
import itertools
import os
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

import av
import numpy as np
from PIL import Image, ImageDraw

from shipsight.data.drawings import draw

KINDS = ("buoy", "frigate", "tug")
COLOURS = ("green", "red", "yellow")
LINE = (0.75, 0, 0.75, 1)
# The real backbone on few tokens.
QUICK = {"glance_tokens": 96, "zoom_tokens": 64, "axes": 32}

_seeds = itertools.count()


def as_flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def blotches(seed, size=(120, 80)):
    """A smooth picture unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 7, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def put(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or blotches(next(_seeds))).save(path, **options)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def quick_settings(method):
    """Small enough for seconds, with real pretrained weights."""
    if method == "zoom-bilinear":
        return QUICK
    if method == "mobile":
        return {"size": "192x128"}
    if "bcnn" not in method and method != "inception":
        settings = {"backbone": "resnet18.a1_in1k", "size": "128x96", "epochs": 8, "batch_size": 6, "augment": "none"}
        return settings | {"cbp": {"dimensions": 1024}, "ra-cnn": {"epochs": 4}, "tasn": {"epochs": 5}}.get(method, {})
    settings = {"size": "112x64", "batch_size": 6, "augment": "none"}
    settings |= {"epochs": 5} if method == "inception" else {"steps": 1}
    return settings | ({} if method == "bcnn" else {"imitation_epochs": 3})


def planted(colour, seed, size=(240, 160)):
    """A boat that says nothing of the class, and beside it a patch that decides it. Returns the patch's box too."""
    random = np.random.default_rng([seed, COLOURS.index(colour)])
    image = draw("rock", int(random.integers(10_000)), size)
    left, top = int(random.integers(10, size[0] - 66)), int(random.integers(10, 50))
    box = (left, top, left + 56, top + 56)
    pen = ImageDraw.Draw(image)
    (pen.ellipse if colour == "red" else pen.rectangle)(box, colour)
    for offset in range(6, 56, 12) if colour == "yellow" else ():
        pen.line((left + offset, top, left + offset, top + 56), "black", 5)
    return image, box


def planted_set(folder):
    """In CUB's layout, which can mark an object and its parts without cutting them out."""
    lists = defaultdict(list)
    for key, (seed, colour) in enumerate(itertools.product(range(14), COLOURS)):
        image, (x0, y0, x1, y1) = planted(colour, seed)
        name = f"{'train' if seed < 10 else 'test'}/{colour}/{seed}.png"
        put(folder / "images" / name, image)
        lists["images"].append(f"{key} {name}")
        lists["image_class_labels"].append(f"{key} {colour}")
        lists["train_test_split"].append(f"{key} {int(seed < 10)}")
        lists["bounding_boxes"].append(f"{key} {x0} {y0} {x1 - x0} {y1 - y0}")
        points = {2: (x0 + 10, y0 + 10), 5: (x1 - 10, y0 + 20), 1: (x0 + 10, y1 - 20), 3: (x1 - 10, y1 - 10)}
        lists["parts/part_locs"] += [f"{key} {part} {x} {y} 1" for part, (x, y) in points.items()]
    for name, lines in (lists | {"classes": [f"{colour} {colour}" for colour in COLOURS]}).items():
        write(folder / f"{name}.txt", "\n".join(lines))
    return folder


def peak_is_on(explanation, box):
    """Whether the map's strongest cell overlaps the box."""
    (rows, columns), (height, width, _) = explanation.evidence.shape, explanation.pixels.shape
    cell = np.array([width / columns, height / rows])
    corner = np.unravel_index(explanation.evidence.argmax(), (rows, columns))[::-1] * cell
    return bool((corner < box[2:]).all() and (corner + cell > box[:2]).all())


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return result


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, place):
        self.driver.get(place if isinstance(place, str) else place.as_uri())

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector="body"):
        return self.all(selector)[0].text

    def pictures(self, selector="body"):
        """How many pictures there really are."""
        script = "return [...document.querySelectorAll(arguments[0] + ' img')].filter(i => i.naturalWidth).length"
        return self.driver.execute_script(script, selector)

    def fits(self):
        """On a phone, with no scrolling sideways."""
        phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        width = self.driver.execute_script("return document.documentElement.scrollWidth")
        self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        return width <= phone["width"]


def harbour(*places, size=(480, 270)):
    """Open sea with a tug at each place, given as a share of the width."""
    scene = draw(None, 1, size)
    pen = ImageDraw.Draw(scene)
    for place in places:
        x, y = place * size[0], 0.8 * size[1]
        pen.polygon([(x - 40, y - 13), (x - 37, y), (x + 32, y), (x + 40, y - 16)], (190, 45, 35))
        pen.rectangle((x - 8, y - 36, x + 20, y - 14), (235, 235, 230))
    return scene


def passing(tugs):
    """Frames for two a second. One tug is moored, and every 80 s another comes up on the right and crosses LINE."""
    empty, trip = harbour(0.2), [harbour(0.2, 0.6 + step / 75) for step in range(23)]
    return ([empty] * 10 + trip + [empty] * 127) * tugs


def film(path, scenes, rate=10, rotation=0):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "g": "5"})
        stream.codec_context.width, stream.codec_context.height = scenes[0].size
        stream.set_display_rotation(rotation)
        for scene in scenes:
            container.mux(stream.encode(av.VideoFrame.from_image(scene)))
        container.mux(stream.encode())
    return path


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def serving(*arguments, port=0, allowed=(), **environment):
    command = without_torch("serve", *arguments, "--port", port, allowed=allowed)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            yield address
        finally:
            process.kill()


def without_torch(*arguments, allowed=()):
    """Runs the command where only what a small device has can be imported."""
    blocked = ["torch", "torchvision", "timm", "transformers", "onnx", "safetensors", "huggingface_hub", "accelerate"]
    blocked = [name for name in blocked if name not in allowed]
    script = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(self, name, *_):\n"
        f"        if name in {blocked}: raise ModuleNotFoundError(name=name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "from shipsight.cli import main; main()"
    )
    return [sys.executable, "-c", script, *map(str, arguments)]


def two_processes(*arguments):
    """The command under torchrun."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return [sys.executable, *torchrun, "-m", "shipsight", *map(str, arguments), "--device", "cpu"]
