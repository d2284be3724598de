import pytest

import shipsight
from shipsight.core.progress import Progress
from shipsight.data.sources import read_sources
from shipsight.training.samples import select_samples


@pytest.mark.parametrize(
    ("name", "classes", "train"), [("venice", 13, 520), ("ships", 5, 1000), ("cars", 27, 540), ("harbor", 9, 872)]
)
def test_each_benchmark_folder_reads_as_it_is(photos, name, classes, train):
    samples = select_samples(read_sources(photos / name), Progress())
    assert (len(samples.classes), len(samples.train)) == (classes, train)


def test_five_photos_a_class_beat_the_peer_and_cars_are_unknown(photos):
    model = shipsight.train(photos / "ships/train-05.csv")
    sample = sorted((photos / "ships/test").glob("*/*.jpg"))[::5]
    right = sum(answer.label == path.parent.name for answer, path in zip(model.predict(sample), sample, strict=True))
    assert right / len(sample) > 0.7
    assert all(answer.unknown for answer in model.predict(sorted((photos / "cars/test").glob("*/*.jpg"))[::20]))
