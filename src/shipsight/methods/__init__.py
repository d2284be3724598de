"""The methods. Adding one takes a file here and an entry in this list."""

from typing import Any

from shipsight.core.errors import ShipsightError
from shipsight.methods.cbp import CBP
from shipsight.methods.dfl_cnn import DFL_CNN
from shipsight.methods.fcan import FCAN
from shipsight.methods.finetune import FINETUNE
from shipsight.methods.inception_bcnn import BCNN, BCNN_I, BCNN_II, INCEPTION, INCEPTION_BCNN
from shipsight.methods.lrbp import LRBP
from shipsight.methods.ma_cnn import MA_CNN
from shipsight.methods.mamc import MAMC
from shipsight.methods.method import Method
from shipsight.methods.mobile import MOBILE
from shipsight.methods.multi_attention import CA_RES, MULTI_ATTENTION, SA_RES
from shipsight.methods.names import NAMES
from shipsight.methods.part_rcnn import PART_RCNN
from shipsight.methods.ra_cnn import RA_CNN
from shipsight.methods.tasn import TASN
from shipsight.methods.zoom_bilinear import ZOOM_BILINEAR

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
