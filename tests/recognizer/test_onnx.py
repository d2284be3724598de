import numpy as np
import onnxruntime
import torch
from helpers import KINDS

import shipsight
from shipsight.data.drawings import draw


def test_one_exported_graph_gives_the_same_answers_on_any_shape(model_path, tmp_path):
    recognizer = shipsight.load(model_path, device="cpu")
    sizes = [(320, 200), (800, 240), (200, 330), (1500, 900)]
    images = [np.array(draw(kind, 70, size)) for kind in KINDS for size in sizes]
    labels = [answer.label for answer in recognizer.predict(images)]

    model = recognizer.model
    model.network.use_precision(torch.float32)
    any_size = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    torch.onnx.export(model, ([torch.from_numpy(images[0])],), dynamic_shapes=([any_size],)).save(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")

    for image, label in zip(images, labels, strict=True):
        exported = session.run(None, {session.get_inputs()[0].name: image})
        with torch.no_grad():
            original = model([torch.from_numpy(image)])
        assert recognizer.classes[exported[0].argmax()] == label
        for ours, theirs, tolerance in zip(original, exported, (1e-3, 2e-2, 1e-3), strict=True):
            np.testing.assert_allclose(theirs, ours, atol=tolerance)
