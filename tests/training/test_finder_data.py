import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import KINDS, QUICK, as_flags, film, harbour, put, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import shipsight
from shipsight.core.progress import Progress
from shipsight.data.drawings import draw_scenes, draw_set
from shipsight.data.scenes import read_scenes
from shipsight.data.sources import read_sources
from shipsight.fitting.gradient import loop
from shipsight.methods.finder.crops import CropSampler
from shipsight.methods.finder.scenes import BoxedScene
from shipsight.methods.finder.settings import FinderConfig
from shipsight.nn.dense_loss import TARGET
from shipsight.training.finder import split_scenes

BRIEF = {"steps": 4, "crop": 64, "batch_size": 4, "side": 128}


def scene(boxes, size=(1920, 1080), **more):
    boxes = np.array(boxes, float).reshape(-1, 4)
    return replace(BoxedScene(Path(), "", size, boxes, ("a",) * len(boxes), "people"), **more)


def test_the_scales_follow_the_boxes():
    specks, ships = (FinderConfig().fitted_to_boxes([scene([0, 0, side, side])]) for side in (6, 300))
    assert (specks.side, specks.crop, ships.side, ships.crop) == (1440, 64, 512, 128)
    assert FinderConfig(side=700).fitted_to_boxes([scene([0, 0, 6, 6])]).side == 700


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc"), st.booleans()), min_size=1, max_size=40),
    st.booleans(),
)
def test_held_out_scenes_share_no_group_with_taught_ones(rows, has_val):
    scenes = [
        scene([0, 0, 9, 9], digest=f"{at}", labels=(label,), group=group, for_validation=has_val and is_val)
        for at, (group, label, is_val) in enumerate(rows)
    ]
    taught, held = split_scenes(scenes, 0)
    assert not {item.group for item in taught} & {item.group for item in held}
    assert {item.labels for item in taught} == {item.labels for item in scenes} or has_val
    assert [item.digest for item in split_scenes(scenes[::-1], 0)[1]] == [item.digest for item in held]


@pytest.mark.parametrize("boxed_by", ["people", "zoom"])
def test_a_crops_box_lies_on_its_target_at_every_scale_and_heading(tmp_path, boxed_by):
    pixels = np.zeros((600, 900, 3), np.uint8)
    pixels[200:260, 500:700] = 255
    photo = scene(
        [500, 200, 700, 260], (900, 600), path=put(tmp_path / "a.png", Image.fromarray(pixels)), boxed_by=boxed_by
    )
    crops, boxes = CropSampler([photo], 400, 96).batch(60, np.empty((0, 5)), np.random.default_rng(0))
    taught = [(crop.mean(0), box) for crop, rows in zip(crops, boxes, strict=True) for box in rows if box[4] == TARGET]
    assert len(taught) > 40
    for grey, box in taught:
        bright = np.argwhere((grey > (grey.max() + grey.min()) / 2).numpy())
        assert [*bright.min(0)[::-1], *bright.max(0)[::-1] + 1] == pytest.approx(box[:4].tolist(), abs=1.6)


def test_photos_with_no_file_are_background_unless_most_have_none(tmp_path):
    draw_scenes(tmp_path, 3, KINDS, size=(240, 120))
    for extra, expected in [(2, 5), (4, 3)]:
        for number in range(extra):
            put(tmp_path / f"images/more-{number}.jpg")
        dataset = read_sources(tmp_path)
        assert len(read_scenes(dataset.images, dataset, Progress()).images) == expected
    assert "4 photos count as not yet labelled" in dataset.notes[-1]


def test_one_class_trains_and_an_interrupted_finder_resumes_to_the_same_model(run, tmp_path, monkeypatch):
    data = draw_scenes(tmp_path / "data", 4, ["tug"], size=(240, 120))
    write(data / "images/broken.jpg", "")
    arguments = ["train", data, *as_flags(QUICK | {f"finder.{key}": value for key, value in BRIEF.items()}), "--out"]
    whole = run(*arguments, tmp_path / "whole")
    assert (whole.status, "1 class" in whole.out, "macro" in whole.out, "broken.jpg" in whole.err) == (
        1,
        True,
        False,
        True,
    )
    with monkeypatch.context() as patch:
        rate_at = loop.rate_at
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(loop, "rate_at", lambda done, schedule: rate_at(done, schedule) / (done < 0.7))
        with pytest.raises(ZeroDivisionError):
            run(*arguments, tmp_path / "resumed")
    assert "Resuming from" in run(*arguments, tmp_path / "resumed").err
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "resumed", "whole"]
    assert run(*arguments[:2], "--no-finder", "--out", tmp_path / "m").refused("two classes")
    assert run(*arguments[:2], "--set", "finder.step=1", "--out", tmp_path / "m").refused("did you mean 'steps'")


def test_class_folders_and_footage_teach_a_finder_with_no_estimate(detector_path, tmp_path):
    photos, footage = draw_set(tmp_path / "photos", 2, ("buoy", "tug")), tmp_path / "footage"
    shutil.copytree(draw_set(tmp_path / "other", 1, ("rock",)) / "rock", photos / "open water")
    put(footage / "monday/a.jpg", harbour(0.2))
    film(footage / "b.mp4", [harbour(0.3, 0.6 + step / 100) for step in range(25)])
    model = shipsight.train(photos, settings=QUICK | {"finder": BRIEF}, unlabelled=footage, detector=detector_path)
    assert "model-labelled in footage, 4 model-labelled by the zoom" in " ".join(model.report.notes)
    assert (model.metadata.finder.finds, model.report.finding) == (["buoy", "tug"], None)
    assert shipsight.train(photos, settings=QUICK).metadata.finder is None
    with pytest.raises(shipsight.ShipsightError, match="no such file"):
        shipsight.train(photos, unlabelled=tmp_path / "absent")
