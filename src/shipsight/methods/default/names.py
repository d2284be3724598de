"""A recogniser from class names alone. It takes no photos, so `train --method` doesn't offer it."""

from typing import NoReturn

from shipsight.core.errors import ShipsightError
from shipsight.fitting.pretrained import Weights, pretrained_siglip
from shipsight.fitting.settings import Config, LocalPath
from shipsight.fitting.siglip import REPOSITORY
from shipsight.methods.method import Method
from shipsight.nn.encoders.siglip import SiglipEncoder
from shipsight.nn.heads import NameHead
from shipsight.nn.networks.names import NamesNetwork


class NamesConfig(Config):
    backbone: str = REPOSITORY
    siglip_weights: LocalPath = None


def _network(config: NamesConfig, classes: int, weights: Weights) -> NamesNetwork:
    tower = pretrained_siglip(weights, config.siglip_weights)
    return NamesNetwork(SiglipEncoder(tower, (len(tower.blocks),)), NameHead(tower.embed_dim, classes))


def _fit(*_: object) -> NoReturn:
    raise ShipsightError("a model from names takes no photos; use --names alone, or --quality best with photos")


NAMES = Method("names", "SigLIP 2 compares each photo with the class names.", NamesConfig, _network, _fit)
