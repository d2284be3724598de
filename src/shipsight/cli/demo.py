import tempfile
from pathlib import Path

import shipsight
from shipsight.cli import options
from shipsight.cli.evaluate import show_evaluation
from shipsight.cli.predict import show_predictions
from shipsight.cli.show import say
from shipsight.cli.train import show_training
from shipsight.data.drawings import KINDS, draw, draw_set

_TRAIN_EACH, _TEST_EACH = 8, 3


def demo(weights: options.Weights = None, device: options.Device = "auto") -> None:
    """Train, evaluate and predict on drawings. Needs no data."""
    folder = Path(tempfile.mkdtemp(prefix="shipsight-demo-"))
    data, new, model = folder / "drawings", folder / "new", folder / "demo.safetensors"
    draw_set(data / "train", _TRAIN_EACH)
    draw_set(data / "test", _TEST_EACH, first_seed=100)
    new.mkdir()
    for kind in ("buoy", "frigate", "tug", None):
        draw(kind, 200).save(new / f"{kind or 'open-sea'}.jpg")
    say(f"Drew {len(KINDS)} kinds of surface target. These are drawings, far easier than photos:")
    say("the figures below show how shipsight works, and say nothing of its accuracy at sea.")

    _step(f"shipsight train {data} --out {model}")
    recognizer = shipsight.train(data, model, weights=weights, device=device, progress=True)
    show_training(recognizer.report, model)
    _step(f"shipsight evaluate {model} {data}")
    recognizer = shipsight.load(model, device=device)
    show_evaluation(recognizer.evaluate(data, progress=True))
    _step(f"shipsight predict {model} {new}")
    show_predictions(recognizer.predict(new), recognizer.classes)

    say()
    say("Next, put your own photos in one folder for each class (photos/tug, photos/ferry, ...) and type:")
    say()
    say("  shipsight train photos --out boats.safetensors")


def _step(command: str) -> None:
    say()
    print(f"$ {command}", flush=True)
