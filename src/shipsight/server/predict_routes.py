"""The routes that ask the model, on one thread for each core."""

import asyncio
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from fastapi import APIRouter, HTTPException, UploadFile
from pydantic import BaseModel

from shipsight.core.errors import ImageError, ShipsightError, Unreadable
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.detection.detector import Detector, read_region
from shipsight.detection.own import detector_for
from shipsight.explanation.explain import explain
from shipsight.explanation.page import photo_and_saliency
from shipsight.inference.answers import Prediction, Scene
from shipsight.inference.embedding import embeddings
from shipsight.inference.predict import answers
from shipsight.inference.scene_files import marked
from shipsight.inference.scenes import Search, Searched
from shipsight.recognizer import Recognizer
from shipsight.reports.pictures import data_address

MAX_FILES = 64


class Served(Prediction):
    """With `?explain=true`, also the photo with its box and the evidence map, as data: addresses."""

    photo: str | None = None
    map: str | None = None


class ServedScene(Scene):
    """With `?explain=true`, also the photo with its boxes."""

    photo: str | None = None


Reply = ServedScene | Served | Unreadable


class Embedded(BaseModel):
    path: str | None
    embedding: list[float]


def predict_routes(model: Recognizer, detector: StrPath | None, progress: bool) -> APIRouter:
    router, workers, loading = APIRouter(), model.model.runtime.batcher.workers(), threading.Lock()

    @cache
    def loaded_detector() -> Detector:
        return detector_for(model.model, detector, Progress(progress))

    def search(min_score: float | None, region: str | None) -> Search:
        try:
            with loading:  # A general detector is fetched and converted only if somebody asks for it.
                finder = loaded_detector()
        except ImportError as error:
            raise ShipsightError(f"this model has no finder, and the general detector needs {error.name}") from None
        try:
            return Search(model.model, finder, min_score, read_region(region))
        except ShipsightError as error:
            raise HTTPException(422, str(error)) from None

    def answer(file: UploadFile, explained: bool, searching: Search | None) -> Reply:
        crops, name = [Crop(file.file)], {"path": file.filename}
        (made,) = searching.over(crops) if searching else (explain if explained else answers)(model.model, crops)
        if isinstance(made, Unreadable):
            return made.model_copy(update=name)
        if isinstance(made, Searched):
            vessels = {"vessels": [vessel.model_copy(update=name) for vessel in made.scene.vessels]}
            picture = {"photo": data_address(marked(made, 1120))} if explained else {}
            return ServedScene(**dict(made.scene) | name | vessels | picture)
        if isinstance(made, Prediction):
            return Served(**dict(made) | name)
        boxed, saliency = map(data_address, photo_and_saliency(made, 560))
        return Served(**dict(made.prediction) | name, photo=boxed, map=saliency)

    async def each_of(files: list[UploadFile], work: Callable[[UploadFile], Any]) -> Any:
        if len(files) > MAX_FILES:
            raise HTTPException(413, f"a request may hold up to {MAX_FILES} files")
        replies = await asyncio.gather(*(asyncio.wrap_future(workers.submit(work, item)) for item in files))
        if len(replies) == 1 and isinstance(replies[0], Unreadable):
            raise ImageError(replies[0].error)
        return replies if replies[1:] else replies[0]

    if detector:
        loaded_detector()

    refusals: dict[int | str, Any] = {
        401: {"description": "The token is missing or wrong"},
        413: {"description": "The upload is too large"},
        503: {"description": "The service is busy"},
    }

    @router.post("/predict", response_model_exclude_unset=True, responses=refusals)
    async def predict(
        file: list[UploadFile],
        explain: bool = False,
        detect: bool = False,
        min_score: float | None = None,
        region: str | None = None,
    ) -> Reply | list[Reply]:
        """Names the vessel in a photo, or with `detect` finds and names every target. Several files give a list.

        A lone file that can't be read gets 422, with the cause.
        """
        wanted = detect or min_score is not None or region is not None
        searching = await asyncio.to_thread(search, min_score, region) if wanted else None
        return await each_of(file, lambda item: answer(item, explain, searching))

    @router.post("/embed", responses=refusals)
    async def embed(file: list[UploadFile]) -> Embedded | list[Embedded | Unreadable]:
        """A vector of unit length for each photo, in which like vessels lie near each other."""

        def embedded(item: UploadFile) -> Embedded | Unreadable:
            (made,) = embeddings(model.model, [Crop(item.file)])
            if isinstance(made, Unreadable):
                return made.model_copy(update={"path": item.filename})
            return Embedded(path=item.filename, embedding=made.tolist())

        return await each_of(file, embedded)

    @router.get("/classes", responses={401: refusals[401]})
    async def classes() -> list[str]:
        """What the model can name."""
        return model.classes

    return router
