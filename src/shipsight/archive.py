"""Predicts on an archive under torchrun. Answers are cached a part at a time, so a job that was killed resumes."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shipsight.core.cache import FeatureCache
from shipsight.core.code import code_digest
from shipsight.core.errors import Unreadable
from shipsight.core.files import expand_folders
from shipsight.core.parallel import is_first_process, process_count, process_rank
from shipsight.core.progress import Progress
from shipsight.inference.answers import Answer, Prediction, Scene
from shipsight.runtime.processes import from_all, in_turns

if TYPE_CHECKING:
    from shipsight.recognizer import Recognizer

_A_PART = 64
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Prediction, Scene)}


def shared_answers(recognizer: Recognizer, paths: list[Path], options: dict[str, Any]) -> Iterator[Answer]:
    """Every process gets all of the answers, in order. The first one lists the photos."""
    assert recognizer.path
    photos = from_all(list(map(str, expand_folders(paths))) if is_first_process() else [], on_cpu=True)[0]
    parts, sources = (
        list(batched(photos, _A_PART, strict=False)),
        [_stamp(recognizer.path), _stamp(str(options["detect"]))],
    )
    cache = FeatureCache(repr((code_digest(), recognizer.metadata.stored(), sources, options)))
    progress, reused = Progress(is_first_process()), 0

    def answer(part: tuple[str, ...]) -> list[Answer]:
        nonlocal reused
        key = hashlib.sha256(ascii(list(map(_stamp, part))).encode()).hexdigest()
        stored = cache.get(key)
        known = dict(json.loads(stored["answers"].tobytes())) if stored else {}
        answers = {path: _KINDS[kind].model_validate(keys) for path, (kind, keys) in known.items()}
        reused += len(answers)
        # What couldn't be read is tried again, as a network share may only have been away.
        if missing := [path for path in part if path not in answers]:
            answers |= zip(missing, recognizer.stream(missing, **options), strict=True)
            kept = {
                path: (type(item).__name__, item.model_dump())
                for path, item in answers.items()
                if not isinstance(item, Unreadable)
            }
            cache.put(key, {"answers": np.frombuffer(json.dumps(kept).encode(), np.uint8)})
        return [answers[path] for path in part]

    done = in_turns(map(answer, parts[process_rank() :: process_count()]), len(parts), on_cpu=True, each=1)
    yield from progress.track((item for part in done for item in part), "Recognising", len(photos))
    if reused := sum(from_all(reused, on_cpu=True)):
        progress.say(f"Reused the answers of an earlier run for {reused:,} of {len(photos):,} photos.")


def _stamp(path: Path | str) -> tuple[object, ...]:
    with suppress(OSError):
        status = Path(path).stat()
        return str(path), str(Path(path).resolve()), status.st_size, status.st_mtime_ns
    return (str(path),)
