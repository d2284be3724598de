"""Tells one state of shipsight's code from another, for stored results that any change could outdate."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def code_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()
