import errno
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from shipsight import ShipsightError
from shipsight.core import hub
from shipsight.detection.general import DEFAULT_DETECTOR
from shipsight.fitting import siglip
from shipsight.methods import METHODS
from shipsight.nn.encoders.backbones import build_backbone

REPOSITORY = "timm/resnet18.a1_in1k"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A hub on loopback. It answers with each status in `busy` once, and then with the file."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.asked.append((self.path, self.headers["user-agent"]))
            status = server.busy.pop(0) if server.busy else 200
            self.send_response(status)
            for name, value in {"ETag": "e", "X-Repo-Commit": hub.REVISIONS[REPOSITORY], "Content-Length": 7}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"weights" * (self.command == "GET"))

        do_HEAD = do_GET = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.busy = [], []
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(hub, "_PAUSES", (0, 0, 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def fetch():
    return hub.fetch(REPOSITORY, ["model.safetensors"], "--weights FILE")


def test_a_download_is_announced_pinned_retried_and_made_once(mirror, capsys):
    mirror.busy += [429, 503]
    assert (fetch() / "model.safetensors").read_bytes() == b"weights"
    assert f"Downloading {REPOSITORY} from http://127.0.0.1" in capsys.readouterr().err
    assert {path for path, _ in mirror.asked} == {
        f"/{REPOSITORY}/resolve/{hub.REVISIONS[REPOSITORY]}/model.safetensors"
    }
    assert not any("torch" in agent for _, agent in mirror.asked)
    mirror.asked.clear()
    fetch()
    assert (mirror.asked, "Downloading" in capsys.readouterr().err) == ([], False)


@pytest.mark.parametrize(("status", "requests"), [(503, 4), (404, 1)])
def test_only_a_busy_hub_is_asked_again_and_not_for_ever(mirror, status, requests):
    mirror.busy += [status] * 9
    with pytest.raises(ShipsightError, match=rf"status {status}.*--weights FILE"):
        fetch()
    assert len(mirror.asked) == requests


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "can't write .*No space left"),
        (RuntimeError(f"I/O error: No space left on device (os error {errno.ENOSPC})"), "can't write .*No space left"),
        (OSError("Consistency check failed"), r"downloaded \(Consistency check failed\)"),
    ],
)
def test_a_failed_download_names_its_own_cause(mirror, monkeypatch, failure, message):
    def failing(*_, local_files_only, **__):
        raise FileNotFoundError if local_files_only else failure

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", failing)
    with pytest.raises(ShipsightError, match=message):
        fetch()


def test_every_default_weight_file_is_pinned():
    names = {method.configure({}).backbone for method in METHODS}
    backbones = {build_backbone(name).pretrained_cfg["hf_hub_id"] for name in names}
    assert {*backbones, DEFAULT_DETECTOR, siglip.REPOSITORY} - hub.REVISIONS.keys() == set()
