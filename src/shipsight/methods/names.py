"""A recogniser from class names alone. It takes no photos, so `train --method` doesn't offer it."""

from typing import NoReturn

from shipsight.core.errors import ShipsightError
from shipsight.methods.method import Method
from shipsight.nn.siglip import NamesNetwork, build_siglip
from shipsight.training.pretrained import Weights
from shipsight.training.settings import Config, LocalPath
from shipsight.training.siglip import REPOSITORY


class NamesConfig(Config):
    backbone: str = REPOSITORY
    siglip_weights: LocalPath = None


def _network(config: NamesConfig, classes: int, weights: Weights) -> NamesNetwork:
    tower = build_siglip()
    weights.fill_siglip(tower, config.siglip_weights)
    return NamesNetwork(tower, classes)


def _fit(*_: object) -> NoReturn:
    raise ShipsightError("a model from names takes no photos; use --names alone, or --quality best with photos")


NAMES = Method("names", "SigLIP 2 compares each photo with the class names.", NamesConfig, _network, _fit)
