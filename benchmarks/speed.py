"""Time and peak memory of every feature, through the command, Python, HTTP and the exports (Linux).

The photos are `harbor`'s, on which no speed was tuned.
"""

import argparse
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter, sleep

import requests
from load import resident_megabytes, serving
from measure import measured
from PIL import Image

from shipsight.core.files import images_under

CALL = """
import shipsight, sys, time
model = shipsight.load(sys.argv[1])
model.model.runtime.prepare()
began = time.perf_counter()
model.{}
print(time.perf_counter() - began)
"""


def show(job, size, seconds, gigabytes):
    print(f"| {job} | {size} | {seconds:.{1 if seconds > 1 else 2}f} s | {gigabytes:.2f} GB |", flush=True)


def count_of(data):
    return f"{len(list(images_under(data))):,}" if data.is_dir() else "1"


class Bench:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.cache = data, scratch, {"SHIPSIGHT_CACHE": str(scratch / "cache")}
        self.few, self.many = data / "harbor/test", data / "harbor"
        self.one = next(iter(images_under(self.few)))
        self.huge, self.frames = scratch / "huge", scratch / "frames"
        self.huge.mkdir()
        self.frames.mkdir()
        for number, path in enumerate(list(images_under(self.few))[:20]):
            Image.open(path).convert("RGB").resize((6000, 4000)).save(self.huge / f"{number}.jpg", quality=90)
        for path in list(images_under(data / "fleet/test"))[:20]:
            Image.open(path).convert("RGB").resize((1920, 1080)).save(self.frames / path.name)

    def run(self, *arguments):
        return measured("-m", "shipsight", *arguments, **self.cache)

    def command(self, job, size, *arguments):
        show(job, size, *self.run(*arguments)[1:])

    def call(self, job, model, call, data):
        done = measured("-c", CALL.format(call), model, data, **self.cache)
        show(f"Python {job}", count_of(data), float(done.output), done.gigabytes)

    def post(self, model, route, data):
        def send(path):
            requests.post(f"http://127.0.0.1:{port}{route}", files={"file": path.read_bytes()}).raise_for_status()

        with serving(model, **self.cache) as (server, port), ThreadPoolExecutor(4) as clients:
            began = perf_counter()
            list(clients.map(send, images_under(data)))
            show(f"`POST {route}`", count_of(data), perf_counter() - began, resident_megabytes(server) / 1000)

    def learning(self, model):
        # Under another name, as a folder called val is held out.
        train, val = self.many / "train", shutil.copytree(self.many / "val", self.scratch / "taught")
        small, other = self.scratch / "small.safetensors", self.scratch / "other.safetensors"
        self.command("`train`, empty cache", count_of(val), "train", val, "--out", model)
        self.command("`train`, again", count_of(val), "train", val, "--out", model)
        self.command("`train`, empty cache", count_of(train), "train", train, "--out", other)
        self.command("`train`, again", count_of(train), "train", train, "--out", other)
        pool = "--unlabelled", train, "--no-finder"
        self.command("`train --unlabelled`, cached", count_of(train), "train", val, *pool, "--out", small)
        self.command("`train --from`, cached", count_of(val), "train", val, "--from", model, "--out", small)
        self.command("`audit`, cached", count_of(train), "audit", train, "--report", self.scratch / "audit.html")
        self.command("`distill`", count_of(val), "distill", model, val, "--out", small)
        self.command("`export`, distilled", "", "export", small, "--out", self.scratch / "distilled.onnx")
        self.command("`export --int8`", "", "export", model, "--int8", "--out", self.scratch / "int8.onnx")

    def naming(self, model):
        self.run("predict", model, self.one)
        exports = {"INT8 export": self.scratch / "int8.onnx", "distilled export": self.scratch / "distilled.onnx"}
        for name, path in ({"model file": model} | exports).items():
            for data in (self.one, self.few, *[self.many] * (name != "INT8 export")):
                self.command(f"`predict`, {name}", count_of(data), "predict", path, data)
            self.command(f"`predict`, {name}", "20 of 24 MP", "predict", path, self.huge)
        few = count_of(self.few)
        self.call("`predict`", model, "predict(sys.argv[2])", self.few)
        self.post(model, "/predict", self.few)
        self.command("`predict --sort`", few, "predict", model, self.few, "--sort", self.scratch / "sorted")
        self.command("`evaluate --report`", few, "evaluate", model, self.many, "--report", self.scratch / "r.html")
        self.command("`explain`", "20 of 24 MP", "explain", model, self.huge, "--out", self.scratch / "why")
        self.call("`embed`", model, "embed(sys.argv[2])", self.few)
        self.post(model, "/embed", self.few)
        for job in ("`similar`", "`similar`, again"):
            self.command(job, few, "similar", model, self.one, "--among", self.few)

    def labelling(self, model, data):
        folder = shutil.copytree(data, self.scratch / f"review-{data.name}")
        began = perf_counter()
        with serving(model, "--review", folder, **self.cache) as (server, port):
            address, opened = f"http://127.0.0.1:{port}/review", perf_counter()
            while requests.get(address).json()["arriving"]:
                sleep(1)
            started = perf_counter()
            for _ in range(20):
                photo = requests.get(address).json()["waiting"][0]
                requests.put(f"{address}/{photo['id']}", json={"label": photo["proposed"]}).raise_for_status()
            each, gigabytes = (perf_counter() - started) / 20, resident_megabytes(server) / 1000
        show("`serve --review`, to open", count_of(data), opened - began, gigabytes)
        show("`serve --review`, to have every photo", count_of(data), started - began, gigabytes)
        show("A label and the next question", count_of(data), each, gigabytes)

    def finding(self, model, finder):
        clip, frames = self.data / "videos/tanker-from-drone.mp4", "20 of 1080p"
        self.run("predict", finder, self.one, "--detect")
        self.run("export", finder, "--int8", "--out", exported := self.scratch / "finder.onnx")
        self.command("`predict --detect`", "1", "predict", finder, self.one, "--detect")
        self.command("`predict --detect`", frames, "predict", finder, self.frames, "--detect")
        self.command("`predict --detect`", "20 of 24 MP", "predict", finder, self.huge, "--detect")
        self.command("`predict --detect`, INT8 export", frames, "predict", exported, self.frames, "--detect")
        self.call("`predict(detect=True)`", finder, "predict(sys.argv[2], detect=True)", self.frames)
        self.post(finder, "/predict?detect=true", self.frames)
        self.command("`detector`, once", "", "detector", "--out", self.scratch / "detector.onnx")
        watchers = {"own finder": finder, "INT8 export": exported, "general detector": model}
        for name, path in watchers.items():
            self.command(f"`watch`, {name}", "The clip", "watch", path, clip, "--out", self.scratch / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark photos")
    parser.add_argument("finder", type=Path, help="a model trained on fleet")
    given = parser.parse_args()
    print("| Job | Photos | Time | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        bench, default = Bench(given.data, Path(temporary)), Path(temporary) / "model.safetensors"
        bench.learning(default)
        bench.naming(default)
        for photos in (bench.few, bench.many):
            bench.labelling(default, photos)
        bench.finding(default, given.finder)
