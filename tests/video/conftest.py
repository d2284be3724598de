import pytest

import shipsight


@pytest.fixture
def watch(onnx_path, detector_path, tmp_path):
    model = shipsight.load(onnx_path)

    def watch(video, out="out", **options):
        return shipsight.watch(model, video, tmp_path / out, detector=detector_path, **options)

    return watch
