"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, or for most commands its ONNX export.")]
Data = Annotated[
    list[Path], Argument(metavar="DATA...", help="Class folders, CSV or xlsx tables, or YOLO, COCO or VOC boxes.")
]
Images = Annotated[Path | None, Option(metavar="DIR", help="The folder of the photos that a table or box file names.")]
Weights = Annotated[
    Path | None,
    Option(metavar="FILE", help="The backbone's pretrained weights (safetensors), for use with no network."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
UnknownRate = Annotated[
    float | None, Option(help="The share of known-class photos to flag as unknown. By default, the model's own.")
]
Out = Annotated[Path, Option(metavar="MODEL", help="The model file to write.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seeds every random choice.")]
Size = Annotated[str | None, Option(metavar="WxH", help="The network's input, such as 448 or 416x128.")]
Epochs = Annotated[float | None, Option(help="Passes over the photos. By default, scaled to their number.")]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML file of the method's settings.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any one setting; `shipsight methods --json` has all.")
]
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Photos, or folders of photos.")]
Folder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a self-contained page.")]
Backbone = Annotated[str | None, Option(help="A timm model's name.")]
Preset = Annotated[str | None, Option(help="`paper`: the published backbone, size, batch and schedule.")]
Detector = Annotated[
    str | None,
    Option(metavar="NAME", help="A general detector: an ONNX file, or a transformers model's name or folder."),
]
MinScore = Annotated[
    float | None,
    Option(metavar="S", help="The least detection score to list, from 0 to 1. By default, the finder's own."),
]
Region = Annotated[
    str | None, Option(metavar="L,T,R,B", help="The part of the frame to search, in fractions, such as 0,0.3,1,1.")
]
Tiles = Annotated[bool, Option(help="Show a general detector large frames in nine tiles too, in ten times as long.")]
KeepFinder = Annotated[bool, Option(help="Keep the model's finder, if it has one.")]
Rate = Annotated[float, Option(help="Detections a second of video.")]
Annotate = Annotated[bool, Option(help="Write the annotated video.")]
Alert = Annotated[
    list[str] | None,
    Option(metavar="CLASS", help="Alert once for each vessel of this class, or `unfamiliar`. Repeatable."),
]
Webhook = Annotated[
    str | None,
    Option(metavar="URL", envvar="SHIPSIGHT_WEBHOOK", help="Post alerts here, or with no --alert every event."),
]
Mqtt = Annotated[
    str | None, Option(metavar="URL", envvar="SHIPSIGHT_MQTT", help="The same to mqtt://user:password@host/topic.")
]
SendAll = Annotated[bool, Option("--send-all", help="Send every event, though there is an --alert.")]
KeepGb = Annotated[float, Option(metavar="GB", help="Delete the oldest video and unlabelled crops past this size.")]
