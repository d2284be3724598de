"""The errors that users can cause, each with a one-line message."""

from pydantic import ValidationError

from shipsight.core.records import Record


class ShipsightError(Exception):
    """A request was refused. The message names the cause and, where there is one, the fix."""


class ImageError(ShipsightError):
    """One image can't be read. Work on the others goes on."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.strip().partition("\n")[0] or type(error).__name__


def first_invalid(error: ValidationError) -> str:
    """The first fault that pydantic found, with its place."""
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


class Unreadable(Record):
    """Stands in for the result of an image that can't be read."""

    path: str | None
    error: str
