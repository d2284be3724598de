from pathlib import Path
from typing import Annotated

from typer import Option

import shipsight
from shipsight.cli import options
from shipsight.core.errors import ShipsightError


def serve(
    model: options.Model,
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
    detector: options.Detector = None,
    device: options.Device = "auto",
) -> None:
    """Answer over HTTP, with a page for trying photos and confirming labels."""
    from shipsight.server.app import listen, make_app, run

    if labels and not review:
        raise ShipsightError("--labels needs photos to label; add --review DIR")
    with listen(host, port, token) as listener:
        app = make_app(
            shipsight.load(model, device=device),
            token=token,
            detector=detector,
            review=review,
            labels=labels,
            progress=True,
        )
        print(f"Serving at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/", flush=True)
        run(app, listener)
