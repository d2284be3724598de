"""Sixteen clients against `shipsight serve`, mixing good, corrupt and oversized uploads (Linux)."""

import argparse
import http.client
import itertools
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter, sleep

from measure import print_table

from shipsight.core.files import images_under
from shipsight.server.guard import MAX_UPLOAD_BYTES

CLIENTS = 16
_FORM = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n%s\r\n--b--\r\n'


def resident_megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


@contextmanager
def serving(*arguments, **environment):
    command = [sys.executable, "-m", "shipsight", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            yield server, int(server.stdout.readline().rstrip("/\n").rpartition(":")[2])
        finally:
            server.kill()


def under_load(model, photos, seconds):
    """The statuses, the good answers a second, and the server's memory after a quarter of the time and at the end."""
    good = [_FORM % path.read_bytes() for path in photos]
    corrupt, oversized = _FORM % photos[0].read_bytes()[:2000], _FORM % bytes(MAX_UPLOAD_BYTES)
    with serving(model) as (server, port):

        def client(number):
            statuses, connection = Counter(), http.client.HTTPConnection("127.0.0.1", port)
            for turn in itertools.count(number * 7):
                body = oversized if turn % 100 == 0 else corrupt if turn % 10 == 0 else good[turn % len(good)]
                connection.request("POST", "/predict", body, {"Content-Type": "multipart/form-data; boundary=b"})
                reply = connection.getresponse()
                reply.read()
                statuses[reply.status] += 1
                if perf_counter() - began > seconds:
                    return statuses

        with ThreadPoolExecutor(CLIENTS) as pool:
            began = perf_counter()
            clients = pool.map(client, range(CLIENTS))
            sleep(seconds / 4)
            early = resident_megabytes(server)
            statuses = sum(clients, Counter())
        return statuses, statuses[200] / (perf_counter() - began), (early, resident_megabytes(server))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    given = parser.parse_args()
    statuses, rate, (early, late) = under_load(given.model, list(images_under(given.folder)), given.seconds)
    cells = {f"Status {status}": str(number) for status, number in sorted(statuses.items())}
    print_table({given.model: cells | {"Photos/s": f"{rate:.1f}", "Memory": f"{early:.0f} MB, then {late:.0f} MB"}})
