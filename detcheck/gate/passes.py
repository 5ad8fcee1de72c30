"""The passes over one data set that an accuracy case makes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from detcheck.data.columns import Detections
from detcheck.data.dataset import Dataset
from detcheck.errors import UnscorableMasksError
from detcheck.gate.cases import Case
from detcheck.gate.session import Made, Session
from detcheck.measure.accuracy import AccuracyPass, Request, run_model
from detcheck.measure.conversion import scored_images
from detcheck.measure.side import Side
from detcheck.report.progress import Update

REPEATED_IMAGES = 8  # a model that repeats itself exactly on these is not run again on the rest


class Passes:
    def __init__(self, session: Session, case: Case, whole: Dataset, sides: list[Side], update: Update) -> None:
        self._session, self._case, self._update = session, case, update
        self.whole = whole
        self._made: Made = {}
        self._scored = scored_images(self.whole, sides)
        self.dataset = self.whole.on_images(self._scored)
        self.held_out = len(self.whole.files) - len(self._scored)

    def own(self, side: Side, request: Request) -> AccuracyPass:
        if self.held_out or not self._session.is_parent(side.model):
            return self._once(self._made, side, self.dataset, request, "images")
        return self._once(self._session.parent_passes, side, self.whole, request, "images")

    def of_reference(self, side: Side, request: Request) -> AccuracyPass:
        return self._once(self._made, side, self.dataset, request, "the reference's images")

    def of_parent(self, side: Side, masks: bool) -> AccuracyPass:
        """A parent's pass over all the data serves its own case and each of its variants'."""
        fits = not self._session.expects_out_of_memory(replace(self._case, model=side.model))
        request = Request(self._case.batch_size if fits else 1, masks=masks)
        run = self._once(self._session.parent_passes, side, self.whole, request, "its parent's images")
        outlined = None if run.masks is None else run.masks.on_images(self._scored)
        found, reported = run.detections.on_images(self._scored), run.reported.on_images(self._scored)
        return replace(run, detections=found, reported=reported, masks=outlined, candidates=None)

    def repeated(self, side: Side, first: Detections) -> Detections:
        """What a second run, in a new process, finds."""
        batch_size, total = self._case.batch_size, len(self._scored)
        some = min(total, batch_size * math.ceil(REPEATED_IMAGES / batch_size))
        again = self._run(side, self.dataset, Request(batch_size, some), "images again").detections
        if again == first.on_images(np.arange(some)):
            return first
        return again if some == total else self._run(side, self.dataset, Request(batch_size), "images again").detections

    def _once(self, made: Made, side: Side, dataset: Dataset, request: Request, activity: str) -> AccuracyPass:
        key = side.model.name, side.role == "reference", side.device, request.batch_size, request.masks, id(dataset)
        if key not in made or (request.sweep and request.sweep != made[key][0]):
            made[key] = request.sweep, self._run(side, dataset, request, activity)
        return made[key][1]

    def _run(self, side: Side, dataset: Dataset, request: Request, activity: str) -> AccuracyPass:
        run = partial(
            run_model, side, dataset, servers=self._session.servers, on_progress=partial(self._update, activity)
        )
        try:
            return run(request)
        except UnscorableMasksError:
            if self._case.model.settings.masks:
                raise
            return run(replace(request, masks=False))  # only the revision's suite asked for them
