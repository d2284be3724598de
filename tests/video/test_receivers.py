import base64
import io
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from helpers import LINE, film, passing, until, without_torch, write
from paho.mqtt import client, enums
from PIL import Image

from shipsight.video import outbox

EVERY_NAME = ["unfamiliar", "tug", "buoy", "frigate"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return film(tmp_path_factory.mktemp("video") / "harbour.mp4", passing(2), rate=2)


@pytest.fixture
def hook(monkeypatch):
    """It keeps what it gets while its `status` is 200, and makes the sender wait while `open` is not set."""
    state = SimpleNamespace(status=200, got=[], open=threading.Event())

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.open.wait()
            state.got += [body] * (state.status == 200)
            state.credentials = base64.b64decode(self.headers["Authorization"].split()[1])
            self.send_response_only(state.status)
            self.end_headers()

    state.open.set()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        state.address = f"http://me:hunter2@127.0.0.1:{server.server_port}/hook?key=hunter2"
        yield state
        state.open.set()
        server.shutdown()


class Mosquitto:
    def __init__(self, folder):
        self.program, self.got = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"), []
        if not self.program:
            pytest.skip("needs mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "passwords", "me", "hunter2"], check=True)
        settings = f"listener {self.port} 127.0.0.1\npassword_file {folder / 'passwords'}\nuser root\n"
        self.settings, self.address = write(folder / "conf", settings), f"mqtt://me:hunter2@127.0.0.1:{self.port}/a/b"

    @contextmanager
    def running(self):
        listener, subscribed = client.Client(enums.CallbackAPIVersion.VERSION2), threading.Event()
        listener.username_pw_set("me", "hunter2")
        listener.on_connect = lambda *_: listener.subscribe("a/b", qos=1)
        listener.on_subscribe = lambda *_: subscribed.set()
        listener.on_message = lambda _client, _data, message: self.got.append(json.loads(message.payload))
        with subprocess.Popen([self.program, "-c", self.settings], stderr=subprocess.PIPE) as broker:
            try:
                next(line for line in broker.stderr if b"running" in line)
                listener.connect("127.0.0.1", self.port)
                listener.loop_start()
                assert subscribed.wait(30)
                yield
            finally:
                listener.disconnect()
                broker.kill()


@pytest.fixture
def broker(tmp_path_factory):
    return Mosquitto(tmp_path_factory.mktemp("broker"))


def test_alerts_reach_both_receivers_with_their_crops(watch, video, hook, broker):
    with broker.running():
        events = list(watch(video, events=True, alert=EVERY_NAME, webhook=hook.address, mqtt=broker.address))
        until(lambda: len(broker.got) == 3)
    assert [item["id"] for item in hook.got] == [event.id for event in events if event.alert]
    assert (hook.got, hook.credentials) == (broker.got, b"me:hunter2")
    assert Image.open(io.BytesIO(base64.b64decode(hook.got[0]["crop"]))).format == "JPEG"


def test_no_event_is_lost_to_dead_receivers_and_a_kill(watch, onnx_path, detector_path, video, hook, broker, tmp_path):
    expected = [event.id for event in watch(video, "whole/out", events=True, lines=[LINE])]
    flags = "--out", tmp_path / "out", "--detector", detector_path, "--events", "--line", "0.75,0,0.75,1"
    command = without_torch("watch", onnx_path, video, *flags, "--webhook", hook.address, "--mqtt", broker.address)
    hook.status = 503
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        next(line for line in process.stdout if b'"crossed"' in line)
        process.kill()
    hook.status = 200
    with broker.running():
        printed = subprocess.run(command, capture_output=True, check=True)
        until(lambda: len(broker.got) >= len(expected))
    assert [item["id"] for item in hook.got] == [item["id"] for item in broker.got] == expected
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"Events wait on disk" in written
    assert b"hunter2" not in written + printed.stdout + printed.stderr


def test_a_slow_receiver_holds_nothing_up(watch, video, hook):
    hook.open.clear()
    events = []
    for event in watch(video, events=True, webhook=hook.address):
        events.append(event.id)
        if event.seconds > 100 and not hook.open.is_set():
            assert not hook.got
            hook.open.set()
    assert list(dict.fromkeys(item["id"] for item in hook.got)) == events


def test_a_wrong_password_is_named_and_the_events_wait(watch, video, broker, tmp_path):
    with broker.running():
        events = list(watch(video, events=True, seconds=3, mqtt=broker.address.replace("hunter2", "wrong")))
        assert "Not authorized" in (tmp_path / "out/watch.log").read_text()
        list(watch(video, seconds=0.1, mqtt=broker.address))
        until(lambda: [item["id"] for item in broker.got] == [event.id for event in events])


def test_past_the_limit_the_oldest_events_are_dropped(watch, video, hook, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_WAITING_BYTES", 1500)
    hook.status = 500
    events = [event.id for event in watch(video, events=True, webhook=hook.address)]
    hook.status = 200
    list(watch(video, seconds=0.1, webhook=hook.address))
    assert 0 < len(hook.got) < len(events)
    assert [item["id"] for item in hook.got] == events[-len(hook.got) :]
    assert "oldest are being dropped" in (tmp_path / "out/watch.log").read_text()


@pytest.mark.parametrize("flags", [("--webhook", "me:hunter2@127.0.0.1"), ("--mqtt", "mqtt://me:hunter2/@127.0.0.1")])
def test_a_malformed_address_is_refused_without_being_shown(run, onnx_path, video, tmp_path, flags):
    done = run("watch", onnx_path, video, "--out", tmp_path / "out", *flags)
    assert done.refused("address must be like")
    assert "hunter2" not in done.err
