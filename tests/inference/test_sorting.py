import shutil

from helpers import QUICK, blotches, put

import shipsight
from shipsight.data.sources import read_sources


def layout(folder):
    return sorted(path.parent.name for path in folder.glob("*/*"))


def test_copies_go_by_class_and_a_second_run_respects_a_move(run, model_path, drawings, tmp_path):
    photos = shutil.copytree(drawings / "test", tmp_path / "photos")
    put(photos / "odd.png", blotches(1))
    command = (
        "predict",
        model_path,
        photos,
        "--sort",
        photos / "sorted",
        "--min-confidence",
        0.5,
        "--unknown-rate",
        0.001,
    )
    run(*command)
    first = layout(photos / "sorted")
    assert (len(first), set(first)) == (13, {"buoy", "frigate", "tug", "unsorted"})
    assert len(read_sources(photos / "sorted").examples) == 13 - first.count("unsorted")
    (photos / "sorted/unsorted/odd.png").rename(photos / "sorted/tug/odd.png")
    moved = layout(photos / "sorted")
    assert run(*command).status == 0
    assert layout(photos / "sorted") == moved
    assert run("predict", model_path, photos, "--sort", photos).refused("did not write")


def test_a_class_name_is_never_a_path(drawings, tmp_path):
    photos = sorted((drawings / "train").glob("*/*"))
    names = {"buoy": "../up", "frigate": "Unsorted", "tug": "tug/pusher"}
    model = shipsight.train(photos, labels=[names[path.parent.name] for path in photos], settings=QUICK)
    model.predict(photos, sort=tmp_path / "out", min_confidence=0, unknown_rate=0)
    assert set(layout(tmp_path / "out")) == {"_._up", "Unsorted-2", "tug_pusher"}
