import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.core.errors import ShipsightError


def serve(
    model: Annotated[
        Path | None, Argument(metavar="MODEL", help="A model file or its ONNX export. --review works without one.")
    ] = None,
    host: Annotated[str, Option(metavar="H", help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N")] = 8000,
    token: Annotated[
        str | None, Option(envvar="SHIPSIGHT_TOKEN", help="What clients must send. The variable keeps it out of `ps`.")
    ] = None,
    review: Annotated[
        Path | None, Option(metavar="DIR", help="Photos whose proposed labels a person confirms.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Where those go. By default, labels.csv in that folder.")
    ] = None,
    camera: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]VIDEO", envvar="SHIPSIGHT_CAMERA", help="Watch this, and show it live. Repeatable."),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where each camera gets a folder.")] = Path("lookout"),
    alert: options.Alert = None,
    webhook: options.Webhook = None,
    mqtt: options.Mqtt = None,
    send_all: options.SendAll = False,
    rate: options.Rate = 2,
    annotate: options.Annotate = True,
    keep_gb: options.KeepGb = 10,
    unknown_rate: options.UnknownRate = None,
    detector: options.Detector = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
) -> None:
    """Answer over HTTP, with a page for live cameras, trying photos and confirming labels."""
    from shipsight.server.app import listen, make_app, run

    if labels and not review:
        raise ShipsightError("--labels needs photos to label; add --review DIR")
    if alert and not camera:
        raise ShipsightError("--alert needs a camera to watch; add --camera VIDEO")
    orders: dict[str, Any] = {"alert": alert or (), "webhook": webhook, "mqtt": mqtt, "send_all": send_all}
    orders |= {"rate": rate, "annotate": annotate, "keep_gb": keep_gb, "unknown_rate": unknown_rate}
    with listen(host, port, token) as listener:
        app = make_app(
            shipsight.load(model, device=device, progress=True) if model else None,
            token=token,
            detector=detector,
            review=review,
            labels=labels,
            cameras=_named(camera or []),
            out=out,
            weights=weights,
            device=device,
            progress=True,
            **orders if camera else {},
        )
        print(f"Serving at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/", flush=True)
        run(app, listener)


def _named(cameras: list[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for number, text in enumerate(cameras, 1):
        given = None if os.path.lexists(text) else re.fullmatch(r"([^=/:@]+)=(.+)", text)
        name, address = given.groups() if given else (f"camera-{number}", text)
        if name.casefold() in map(str.casefold, named):
            raise ShipsightError(f"two cameras are called '{name}'")
        named[name] = address
    return named
