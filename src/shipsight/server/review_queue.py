"""The photos to label, each under an identity that outlasts a restart, with the served model's proposals."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from shipsight.core.errors import ShipsightError
from shipsight.core.files import cache_folder, images_under
from shipsight.core.outputs import write_whole
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.core.words import count
from shipsight.labelling.propose import propose
from shipsight.labelling.table import Proposal, ProposalTable
from shipsight.model.model import Model

_CACHED = TypeAdapter(dict[str, Proposal])


@dataclass
class Listed:
    path: Path
    name: str  # in the table
    scored: Proposal | None

    def proposal(self, model: Model) -> Proposal | None:
        """A photo that had a label at start-up is scored only if that is taken back."""
        self.scored = self.scored or next(iter(propose(model, [self.path], Progress())[0]), None)
        return self.scored


def identity_of(path: Path) -> str | None:
    """Of its place and its content, because every folder that `watch` writes has a track-00001.jpg."""
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(path))).hexdigest()[:24]
    return None


def photos_to_review(model: Model, folder: Path, table: ProposalTable, progress: Progress) -> dict[str, Listed]:
    """By identity, most useful first. Photos that the table lacks are added to it, and its own rows are left alone."""
    paths = list(dict.fromkeys(path.resolve() for path in images_under(folder)))
    identities = {path: identity or "" for path, identity in zip(paths, map_ahead(identity_of, paths), strict=True)}
    rows = _rows_by_photo(table)
    unlabelled = {path: identities[path] for path in paths if not (path in rows and rows[path]["label"])}
    proposals = _proposals(model, folder, unlabelled, progress)
    table.merge(proposal for path, proposal in proposals.items() if path not in rows)

    rows = _rows_by_photo(table)
    in_order = [*proposals, *(path for path in paths if path not in unlabelled)]
    return {
        identities[path]: Listed(path, rows[path]["path"], proposals.get(path)) for path in in_order if path in rows
    }


def _rows_by_photo(table: ProposalTable) -> dict[Path, dict[str, str]]:
    """Where a photo is listed twice, a row with a label wins."""
    return {table.photo(row).resolve(): row for row in sorted(table.rows(), key=lambda row: bool(row["label"]))}


def _proposals(model: Model, folder: Path, photos: dict[Path, str], progress: Progress) -> dict[Path, Proposal]:
    """The table's may be another model's. This one's are cached, so that a restart scores only what is new."""
    key = hashlib.sha256(os.fsencode(folder.resolve()) + model.metadata.stored().encode()).hexdigest()[:24]
    cache, known = cache_folder() / "proposals" / f"{key}.json", {}
    with suppress(OSError, ValidationError):
        known = _CACHED.validate_json(cache.read_bytes())
    fresh, unreadable = propose(model, (path for path in photos if photos[path] not in known), progress)
    if unreadable:
        progress.say(f"Left out {count(len(unreadable), 'unreadable file')}, such as {unreadable[0].path}.")
    if fresh:
        known |= {photos[Path(proposal.path)]: proposal for proposal in fresh}
        with suppress(ShipsightError, ValueError):
            write_whole(cache, _CACHED.dump_json(known), durable=False)
    found = [(path, known[identity]) for path, identity in photos.items() if identity in known]
    return dict(sorted(found, key=lambda item: -item[1].worth))
