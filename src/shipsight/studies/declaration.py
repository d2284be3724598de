"""What a study is: a question, and the arms that answer it. The built-in ones are the TOML files beside this."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.core.files import StrPath
from shipsight.core.text import read_toml
from shipsight.methods import method_named
from shipsight.model.metadata import DEFAULT_METHOD

BUILT_IN = Path(__file__).parent / "declarations"


class Arm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(min_length=1)
    method: str = DEFAULT_METHOD
    settings: dict[str, Any] = {}
    photos: int | None = Field(None, ge=2)  # to train on, in all
    photos_per_class: int | None = Field(None, ge=1)


class Pick(BaseModel):
    """An arm that is, in each repeat, whichever of some others did best on the validation photos."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(min_length=1)
    among: list[str] = Field(min_length=2)


class Claim(BaseModel):
    """That one arm is better than another."""

    model_config = ConfigDict(extra="forbid")

    arm: str
    against: str


class Declaration(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: str
    arms: list[Arm] = Field(min_length=1, max_length=200)  # The others are compared with the first.
    picks: list[Pick] = []
    claims: list[Claim] = []


def read_declaration(
    name: StrPath, settings: Mapping[str, Any], methods: Sequence[str] = (), per_class: Sequence[int] = ()
) -> tuple[Declaration, list[str]]:
    """`settings` go to every arm whose method can use them and that doesn't set them itself. Notes name the others."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = built_in.get(str(name), Path(name))
    if not path.is_file():
        raise ShipsightError(f"there is no study '{name}'; name a TOML file, or one of {', '.join(built_in)}")
    try:
        declaration = Declaration.model_validate(read_toml(path))
        if methods and name == "compare":
            declaration.arms = [Arm(name=method, method=method) for method in methods]
        elif name == "sample-size":
            if per_class:
                declaration.arms = [Arm(name=f"{each} a class", photos_per_class=each) for each in per_class]
            if len(methods) > 1:
                raise ShipsightError("sample-size studies one method at a time")
            for arm in declaration.arms:
                arm.method = methods[0] if methods else "multi-attention"
    except ValidationError as error:
        raise ShipsightError(f"{path} is not a valid study: {first_invalid(error)}") from None
    if (methods and name not in ("compare", "sample-size")) or (per_class and name != "sample-size"):
        raise ShipsightError("--methods is for compare and sample-size, and --per-class for sample-size")
    _check_names(declaration)
    return declaration, _share_out(settings, declaration.arms)


def _check_names(declaration: Declaration) -> None:
    trained = [arm.name for arm in declaration.arms]
    names = trained + [pick.name for pick in declaration.picks]
    if len(set(names)) < len(names):
        raise ShipsightError("two arms have the same name")
    missing = {name for pick in declaration.picks for name in pick.among} - set(trained)
    missing |= {name for claim in declaration.claims for name in (claim.arm, claim.against)} - set(names)
    if missing:
        raise ShipsightError(f"a pick or a claim names '{min(missing)}', which is no arm of this study")


def _share_out(settings: Mapping[str, Any], arms: list[Arm]) -> list[str]:
    unused, unreached = set(settings), defaultdict(list)
    for arm in arms:
        method = method_named(arm.method)
        shared = {key: value for key, value in settings.items() if key in method.config.model_fields}
        if not method.config.suits(str(shared.get("backbone", ""))):
            shared.pop("backbone", None)
        unused -= set(shared)
        for key in settings.keys() - (shared.keys() - arm.settings.keys()):
            unreached[key].append(arm.name)
        arm.settings = shared | arm.settings
        method.configure(arm.settings)
    if unused:
        raise ShipsightError(f"no arm of this study can use that {', '.join(sorted(unused))}")
    return [
        f"{key} = {settings[key]} does not apply to arms that can't use it or set their own: {', '.join(names)}."
        for key, names in sorted(unreached.items())
    ]
