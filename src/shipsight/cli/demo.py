import tempfile
from pathlib import Path

import shipsight
from shipsight.cli import options
from shipsight.cli.evaluate import show_evaluation
from shipsight.cli.predict import show_predictions
from shipsight.cli.show import say
from shipsight.cli.train import show_training

_TRAIN_EACH, _TEST_EACH = 8, 3
_SCENES, _SCENE_KINDS, _FINDER_STEPS = 10, ("buoy", "container ship", "rock", "sailing boat", "tug"), 100


def demo(weights: options.Weights = None, device: options.Device = "auto") -> None:
    """Train, evaluate and predict on drawings. Needs no data."""
    from shipsight.data.drawings import KINDS, draw, draw_set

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
    recognizer = shipsight.load(model, device=device, progress=True)
    show_evaluation(recognizer.evaluate(data, progress=True))
    _step(f"shipsight predict {model} {new}")
    show_predictions(recognizer.predict(new), recognizer.classes)
    if not weights:  # They are the recogniser's, and the finder's would have to be downloaded.
        show_scenes(folder, device)

    say()
    say("Next, put your own photos in one folder for each class (photos/tug, photos/ferry, ...) and type:")
    say()
    say("  shipsight train photos --out boats.safetensors")


def show_scenes(folder: Path, device: str) -> None:
    """Leaves its last picture at found/harbour.jpg."""
    from shipsight.data.drawings import draw_scene, draw_scenes

    data, model, harbour, found = (folder / name for name in ("scenes", "scenes.safetensors", "harbour.jpg", "found"))
    draw_scenes(data, _SCENES, _SCENE_KINDS)
    draw_scene(_SCENE_KINDS, 203)[0].save(harbour, quality=90)
    say()
    say("With boxes, it also learns to find its targets in a whole scene. Drawings need only a few steps.")
    _step(f"shipsight train {data} --out {model} --set finder.steps={_FINDER_STEPS}")
    recognizer = shipsight.train(
        data, model, settings={"finder": {"steps": _FINDER_STEPS}}, device=device, progress=True
    )
    show_training(recognizer.report, model)
    _step(f"shipsight predict {model} {harbour} --detect --draw {found}")
    show_predictions(recognizer.predict(harbour, draw=found), recognizer.classes)
    say(f"Open {found / harbour.name} to see them.")


def _step(command: str) -> None:
    say()
    print(f"$ {command}", flush=True)
