import io
import socket
import sys
import threading
import time
from contextlib import closing, suppress
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, takewhile
from types import SimpleNamespace

import av
import numpy as np
import pytest
from helpers import film, gap, harbour, put

import shipsight
from shipsight.core.images import load_photo
from shipsight.data.video.pacing import paced
from shipsight.data.video.segments import Segment
from shipsight.data.video.source import Source

RATE = 10
# A moored boat throughout, and from 1 to 4 s one that crosses.
SCENES = [harbour(0.2, *[0.6 + step / 200] * (10 <= step <= 40)) for step in range(60)]


def encode(path, frames, codec="libx264", options=None, muxing=None, **settings):
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, RATE, options or {"preset": "ultrafast", "g": str(RATE)})
        for name, value in ({"width": frames[0].width, "height": frames[0].height} | settings).items():
            setattr(stream.codec_context, name, value)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


def frames_of(scenes):
    return list(map(av.VideoFrame.from_image, scenes))


def segments_of(address, log=print):
    return Source(str(address), threading.Event()).segments(0.5, log)


@pytest.fixture
def camera(tmp_path, monkeypatch):
    """Serves a folder on loopback. It also plays SCENES live, as /mjpeg and in segments of 3 s as /live.m3u8."""
    asked = []

    class Camera(SimpleHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                {"/mjpeg": self.jpegs, "/live.m3u8": self.playlist}.get(self.path, super().do_GET)()

        def jpegs(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
            self.end_headers()
            began = time.monotonic()
            for step, scene in enumerate([*SCENES, *SCENES[-1:] * 30]):
                scene.save(photo := io.BytesIO(), "JPEG")
                time.sleep(max(0, began + step / RATE - time.monotonic()))
                head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {photo.tell()}\r\n\r\n"
                self.wfile.write(head.encode() + photo.getvalue() + b"\r\n")

        def playlist(self):
            asked.append(time.monotonic())
            pieces = [f"#EXTINF:3,\n{at}.ts\n" for at in range(min(3, 1 + int(asked[-1] - asked[0]) // 3))]
            (tmp_path / "live.m3u8").write_text("".join(["#EXTM3U\n#EXT-X-TARGETDURATION:3\n", *pieces]))
            super().do_GET()

    monkeypatch.delenv("http_proxy", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Camera, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("way", ["clip.mp4", "live.m3u8", "mjpeg"])
def test_a_clip_gives_the_tracks_of_its_file_however_it_comes(onnx_path, detector_path, camera, tmp_path, way):
    def tracks(video):
        found = shipsight.watch(shipsight.load(onnx_path), video, tmp_path / "out", detector=detector_path, seconds=5.4)
        return sorted((item.first_seen, item.last_seen, item.label) for item in found)

    muxing = {"hls_time": "3", "hls_segment_filename": str(tmp_path / "%d.ts")}
    encode(tmp_path / "whole.m3u8", frames_of(SCENES + SCENES[-1:] * 30), muxing=muxing)
    expected = tracks(encode(tmp_path / "clip.mp4", frames_of(SCENES), muxing={"movflags": "faststart"}))
    assert [times for *times, _ in expected] == [[0, 5.5], [1, 4]]
    # MJPEG has only its times of arrival, so a frame on the edge of an interval may fall either way.
    assert tracks(f"{camera}/{way}") == [pytest.approx(track, abs=0.7 if way == "mjpeg" else 0) for track in expected]
    assert not (tmp_path / "out/watch.log").exists()


def test_a_file_on_a_web_server_is_played_once(camera, tmp_path):
    video = film(tmp_path / "a.mkv", SCENES[:21])
    video.write_bytes(video.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    assert [item.time for item in islice(segments_of(f"{camera}/a.mkv"), 9)] == pytest.approx([0, 0.5, 1, 1.5, 2])


def test_a_snapshot_is_polled_without_complaint(camera, tmp_path):
    put(tmp_path / "now.jpg", SCENES[0])
    log, began = [], time.monotonic()
    with closing(segments_of(f"{camera}/now.jpg", log.append)) as segments:
        *_, last = islice(segments, 4)
        assert 1.4 < last.time <= time.monotonic() - began
    assert log == []


def test_reordered_frames_keep_their_times(tmp_path):
    video = encode(tmp_path / "a.avi", frames_of(SCENES), options={"bf": "3", "b_strategy": "0"})
    times = [now for segment in segments_of(video) for now, _ in segment.previews]
    assert times[5:] == pytest.approx(np.arange(5, 60) / RATE)


def test_wide_pixels_get_their_shape(tmp_path):
    squeezed = frames_of([SCENES[0].resize((240, 270))] * 2)
    first, *_ = segments_of(encode(tmp_path / "a.mp4", squeezed, sample_aspect_ratio=Fraction(2)))
    assert max(gap(first.pixels, SCENES[0]), gap(first.previews[0][1], SCENES[0])) < 4


def test_thermal_video_is_stretched_as_a_thermal_photo_is(tmp_path):
    values = 7000 + 4 * np.asarray(SCENES[0].convert("L"), np.uint16)
    video = encode(
        tmp_path / "a.mkv", [av.VideoFrame.from_ndarray(values, "gray16le")], "ffv1", {"g": "1"}, pix_fmt="gray16le"
    )
    (first,) = segments_of(video)
    assert gap(first.pixels, load_photo(values).pixels) == 0


@pytest.mark.parametrize(("cost", "share"), [(0.3, 1), (1, 0.44)])
def test_frames_are_dropped_only_by_slow_analysis_and_then_evenly(monkeypatch, cost, share):
    clock, log, times = [0.0], [], []
    monkeypatch.setattr("shipsight.data.video.pacing.time", SimpleNamespace(monotonic=lambda: clock[0]))
    burst = (Segment(at / 2, None, []) for at in range(200))
    for segment in paced(burst, 0.5, True, threading.Event(), log.append):
        times.append(segment.time)
        clock[0] += cost
        time.sleep(0.005)  # The reader refills its queue.
    assert len(times) / 200 == pytest.approx(share, abs=0.06)
    assert np.diff(times).max() <= 1.5 * max(cost, 0.5)
    assert f"{200 - len(times)} of 200 frames" in log[-1] if share < 1 else log == []


def test_a_camera_that_refuses_tcp_is_offered_udp():
    offered = []
    media = "v=0\r\nc=IN IP4 127.0.0.1\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"

    def refuse_every_setup():
        with server.accept()[0] as client, client.makefile() as lines:
            for request in lines:
                headers = dict(line.strip().split(": ", 1) for line in takewhile(str.strip, lines))
                offered.append(headers.get("Transport", "").partition(";")[0])
                status, body = 461 if "Transport" in headers else 200, media * request.startswith("DESCRIBE")
                reply = f"RTSP/1.0 {status} -\r\nCSeq: {headers['CSeq']}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
                client.sendall(reply.encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse_every_setup, daemon=True).start()
        with pytest.raises(shipsight.ShipsightError, match="can't open"):
            segments_of(f"rtsp://127.0.0.1:{server.getsockname()[1]}/camera")
    assert list(filter(None, offered))[:2] == ["RTP/AVP/TCP", "RTP/AVP/UDP"]


@pytest.mark.skipif(sys.platform != "linux", reason="Video4Linux")
def test_a_link_to_a_device_is_opened_as_a_camera(tmp_path):
    (tmp_path / "usb-camera-video-index0").symlink_to("/dev/null")
    with pytest.raises(shipsight.ShipsightError, match=r"can't open .*ioctl"):
        segments_of(tmp_path / "usb-camera-video-index0")
