"""Time and peak memory of every command and interface, on generated inputs, beside the floor (Linux).

The floor is decoding plus the networks' arithmetic at this machine's matrix-multiply rate. It leaves out start-up.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from time import perf_counter

import av
import numpy as np
import torch
from load import under_load
from measure import measured
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import shipsight
from shipsight.core.files import images_under
from shipsight.core.images import load_photo
from shipsight.core.parallel import cores
from shipsight.data.drawings import KINDS, draw
from shipsight.runtime.devices import fastest_precision

API = """
import shipsight, sys, time
model, began = shipsight.load(sys.argv[1]), time.perf_counter()
model.predict(sys.argv[2])
print(time.perf_counter() - began)
"""


def matrix_rate(dtype):
    """Operations a second, at best."""
    matrix, times = torch.randn(2048, 2048).to(dtype), []
    for _ in range(8):
        began = perf_counter()
        matrix @ matrix
        times.append(perf_counter() - began)
    return 2 * 2048**3 / min(times)


def operations(network, example):
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(example)
    return counter.get_total_flops()


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.rates = {dtype: matrix_rate(dtype) for dtype in (torch.float32, fastest_precision(torch.device("cpu")))}
        self.arithmetic = {}  # seconds a photo
        print("| Job | Time | Peak memory | Floor | Time ÷ floor |\n|---|---|---|---|---|")

    def photos(self, name, classes, each, size=(224, 160)):
        for label in range(classes):
            (self.folder / name / str(label)).mkdir(parents=True)
            for number in range(each):
                path = self.folder / name / str(label) / f"{number}.jpg"
                if number >= 200:  # Only `predict` gets so many, and it has no cache.
                    shutil.copy(path.with_stem(str(number % 200)), path)
                    continue
                seed = len(name) * 10**6 + label * 1000 + number
                image = draw(KINDS[label % len(KINDS)], seed, (224, 160)).resize(size)
                grain = np.random.default_rng(number).integers(0, 12, (*size[::-1], 3), np.uint8)
                Image.fromarray(np.minimum(np.asarray(image), 243) + grain).save(path, quality=90)
        return self.folder / name

    def learn(self, path, dtype):
        model = shipsight.load(path, device="cpu").model.network
        picture = [torch.zeros(160, 224, 3, dtype=torch.uint8)]
        self.arithmetic[path.stem] = operations(model.network, picture) / self.rates[dtype]

    def floor(self, model, data):
        paths = list(images_under(data)) if data.is_dir() else [data]
        began = perf_counter()
        for path in paths[:10]:
            load_photo(path)
        decoding = (perf_counter() - began) / len(paths[:10]) / cores()
        return len(paths) * (decoding + self.arithmetic[model.stem])

    def command(self, *arguments):
        return measured("-m", "shipsight", *arguments, SHIPSIGHT_CACHE=self.folder / "cache")

    def show(self, job, done, floor=None):
        seconds, gigabytes = done[-2:]
        against = f"{floor:.2f} s | {seconds / floor:.2f}" if floor else " | "
        print(f"| {job} | {seconds:.1f} s | {gigabytes:.2f} GB | {against} |", flush=True)


def watch_floor(bench, video, model, out):
    from transformers import DetrForObjectDetection, logging

    logging.set_verbosity_error()
    began = perf_counter()
    frames = sum(1 for _ in av.open(video).decode(video=0))
    decoding = (perf_counter() - began) / cores()
    detector = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").requires_grad_(False)
    detecting = operations(detector, torch.zeros(1, 3, 450, 800)) / bench.rates[torch.float32]
    looks = sum(int(line.split(",")[7]) for line in (out / "tracks.csv").read_text().splitlines()[1:])
    return decoding + (frames // 15 + 1) * detecting + looks * bench.arithmetic[model.stem]


def main(folder, video, many):
    bench, fast = Bench(folder), fastest_precision(torch.device("cpu"))
    model, wide, small, exported = (folder / name for name in ("default", "wide", "small.safetensors", "small.onnx"))
    two, classes = bench.photos("two", 2, 20), bench.photos("classes", 200, 2)
    some, lots, huge = (
        bench.photos("thumbs", 2, many // 2),
        bench.photos("many", 2, 5000),
        bench.photos("big", 2, 20, (6000, 4000)),
    )
    one = some / "0/0.jpg"

    for title, data, out in [
        ("2 classes, 40 photos", two, model),
        ("200 classes, 400 photos", classes, wide),
        ("40 photos of 24 MP", huge, folder / "large"),
    ]:
        cold = bench.command("train", data, "--out", out)
        bench.learn(out, fast)
        bench.show(f"`train`, {title}, cold", cold, bench.floor(out, data))
        bench.show(f"`train`, {title}, warm", bench.command("train", data, "--out", out))
    bench.show("`distill`, 40 photos", bench.command("distill", model, two, "--out", small))
    bench.learn(small, torch.float32)
    bench.show("`export`, distilled", bench.command("export", small, "--out", exported))
    bench.show("`export --int8`, default", bench.command("export", model, "--out", folder / "int8.onnx", "--int8"))

    for name, path, inputs in [
        ("default", model, {"1 thumbnail": one, f"{many:,} thumbnails": some, "40 photos of 24 MP": huge}),
        ("distilled ONNX", exported, {"1 thumbnail": one, "10,000 thumbnails": lots, "40 photos of 24 MP": huge}),
    ]:
        for title, data in inputs.items():
            bench.show(f"`predict`, {name}, {title}", bench.command("predict", path, data), bench.floor(path, data))
        done = measured("-c", API, path, two)
        bench.show(
            f"Python `predict`, {name}, 40 thumbnails",
            (json.loads(done.output), done.gigabytes),
            bench.floor(path, two),
        )
        _, rate, (_, megabytes) = under_load(path, list(images_under(two)), 8)
        bench.show(f"`serve`, {name}, each 40 thumbnails", (40 / rate, megabytes / 1000), bench.floor(path, two))

    bench.show(
        "`evaluate --report`, 200 classes, 400 photos",
        bench.command("evaluate", wide, classes, "--report", folder / "r.html"),
        bench.floor(wide, classes),
    )
    bench.show(
        "`evaluate`, 200 classes, 400 photos", bench.command("evaluate", wide, classes), bench.floor(wide, classes)
    )
    bench.show(
        "`explain`, 40 thumbnails",
        bench.command("explain", model, two, "--out", folder / "why"),
        bench.floor(model, two),
    )
    bench.show("`audit`, 200 classes, 400 photos, warm", bench.command("audit", classes, "--report", folder / "a.html"))
    bench.show(
        "`study`, 6 runs of the default on 40 photos, warm",
        bench.command(
            "study", "sample-size", two, "--out", folder / "study", "--methods", "zoom-bilinear", "--per-class", "5,10"
        ),
    )
    bench.show("`detector`, once", bench.command("detector", "--out", folder / "detector.onnx"))
    done = bench.command("watch", exported, video, "--out", folder / "seen")
    bench.show("`watch`, distilled ONNX, the clip", done, watch_floor(bench, video, exported, folder / "seen"))
    print({str(dtype): f"{rate / 1e9:.0f} GFLOP/s" for dtype, rate in bench.rates.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--many", type=int, default=10_000, help="thumbnails for the default model")
    parser.add_argument("video", type=Path, help="a clip with vessels in it, at 30 frames a second")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), given.video, given.many)
