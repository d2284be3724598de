"""The methods. Adding one takes a file in one of these folders and an entry in this list."""

from typing import Any

from shipsight.core.errors import ShipsightError
from shipsight.methods.default.mobile import MOBILE
from shipsight.methods.default.names import NAMES
from shipsight.methods.default.zoom_bilinear import ZOOM_BILINEAR
from shipsight.methods.method import Method
from shipsight.methods.papers.inception_bcnn import BCNN, BCNN_I, BCNN_II, INCEPTION, INCEPTION_BCNN
from shipsight.methods.papers.multi_attention import CA_RES, MULTI_ATTENTION, SA_RES
from shipsight.methods.rivals.cbp import CBP
from shipsight.methods.rivals.dfl_cnn import DFL_CNN
from shipsight.methods.rivals.fcan import FCAN
from shipsight.methods.rivals.finetune import FINETUNE
from shipsight.methods.rivals.lrbp import LRBP
from shipsight.methods.rivals.ma_cnn import MA_CNN
from shipsight.methods.rivals.mamc import MAMC
from shipsight.methods.rivals.part_rcnn import PART_RCNN
from shipsight.methods.rivals.ra_cnn import RA_CNN
from shipsight.methods.rivals.tasn import TASN

METHODS: list[Method[Any, Any]] = [
    ZOOM_BILINEAR,
    MOBILE,
    MULTI_ATTENTION,
    CA_RES,
    SA_RES,
    INCEPTION_BCNN,
    BCNN,
    BCNN_I,
    BCNN_II,
    INCEPTION,
    FINETUNE,
    CBP,
    LRBP,
    MAMC,
    RA_CNN,
    MA_CNN,
    DFL_CNN,
    TASN,
    FCAN,
    PART_RCNN,
]


def method_named(name: str) -> Method[Any, Any]:
    for method in [*METHODS, NAMES]:
        if method.name == name:
            return method
    raise ShipsightError(f"there is no method '{name}'; choose from {', '.join(method.name for method in METHODS)}")
