"""A user who labels photos through the code behind the window, and whose every action is counted.

A drag, a click and a key are one action each; pointing, zooming and naming the classes are free. Drags are
exact, and a glance tells whether a box is good enough. A right proposal is free, one that a corner mends
costs a drag, one of the wrong class a key, and a wrong one that is left over a dismissal. Objects are taken
class by class, and the images in the order offered. The slider and the grid are not used.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.clicks import objects
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.data.editing.verdicts import Labelling, Verdict, new_label_key
from hdpm_core.labelling.annotating import Annotating
from hdpm_core.segmentation.class_style import ClassStyle
from hdpm_core.segmentation.clicks import PreparedImage

GOOD_IOU = 0.75
_CROWD = 12  # objects of one class that nothing is proposed for
Guess = Callable[[str, Box], str | None]  # as `Predictions.guess_class`
FindMore = Callable[[str, Label], list[Proposal]]  # all that is proposed in an image after M on that box


class Action(StrEnum):
    DRAG = "drags"
    CLICK = "clicks"
    MEND = "mending drags"
    DISMISSAL = "dismissals"
    CLASS = "class keys"
    FINISH = "F"
    OTHER = "W, V, M, T"


class Folder:
    """Copies of the photos with no labels, and the edits to them."""

    def __init__(self, root: Path, images: Sequence[ImageRecord]) -> None:
        root.mkdir(parents=True, exist_ok=True)
        for image in images:
            shutil.copyfile(image.path, root / image.path.name)
        self._editor = DatasetEditor.open(root)

    @property
    def dataset(self) -> Dataset:
        return self._editor.dataset

    def labelling(self, image: str) -> Labelling:
        return Labelling.of(self.dataset.image(image))

    def apply(self, name: str, wanted: Mapping[str, Labelling]) -> bool:
        self._editor.set_labellings(wanted)
        return True


class Photo:
    """What the user sees in an image. SAM looks at it once for all ways, and only if it is asked."""

    def __init__(self, truth: ImageRecord) -> None:
        self.name, self.objects, self._truth = truth.name, objects(truth), truth

    @cached_property
    def prepared(self) -> PreparedImage:
        return PreparedImage.of(self._truth)


class Task:
    """An image on show, and what is left to do in it."""

    def __init__(self, folder: Folder, photo: Photo, proposals: Sequence[Proposal] = ()) -> None:
        self._folder, self.photo, self.work = folder, photo, Annotating(folder, photo.name, proposals)
        self.may_search = takes_proposals(folder.dataset.image(photo.name))  # for more like a box, once

    def faults(self) -> tuple[list[Label], dict[str, Proposal]]:
        """The objects that have no good box, and the proposals that are no object's good box."""
        lacking, waiting = list(self.photo.objects), self.work.open_proposals()
        labels = {e.key: (e.class_name, e.box) for e in self._folder.labelling(self.photo.name).labels}
        proposed = {key: (each.class_name, _accepted(each.box)) for key, each in waiting.items()}
        for boxes in (labels, proposed):
            pairs = [
                (fit, key, own)
                for (key, (name, box)), own in product(boxes.items(), lacking)
                if name == own.class_name and (fit := iou(box, own.box)) >= GOOD_IOU
            ]
            for _, key, own in sorted(pairs, key=lambda pair: -pair[0]):
                if key in boxes and own in lacking:
                    del boxes[key]
                    lacking.remove(own)
        return lacking, {key: waiting[key] for key in proposed}


class User:
    def __init__(
        self,
        folder: Folder,
        class_names: Sequence[str],
        *,
        clicks: bool,
        guess: Guess = lambda *_: None,
        find_more: FindMore | None = None,
    ) -> None:
        self.folder, self._names, self._clicks, self._guess = folder, class_names, clicks, guess
        self._find_more, self._class_name = find_more, class_names[0]
        self.actions = Counter({Action.OTHER: 1})  # W
        self._is_guessing = False
        self.accepted = 0  # proposals, as they were

    def label(self, tasks: Sequence[Task]) -> None:
        """One image or a sheet."""
        while any(task.faults() != ([], {}) for task in tasks):  # a dismissal may close a good neighbour
            self._box_all(tasks)
            for task in tasks:
                if wrong := list(task.faults()[1]):
                    everything = len(wrong) == len(task.work.open_proposals())  # then Shift+N will do
                    self.actions[Action.DISMISSAL] += 1 if everything else len(wrong)
                    task.work.judge(Verdict.DISMISS, wrong)
        self.accepted += sum(len(task.work.open_proposals()) for task in tasks)
        self.actions[Action.FINISH] += 1
        tasks[0].work.finish(self._names, [task.work for task in tasks[1:]])
        for task in tasks:
            assert task.faults() == ([], {})
            assert len(self.folder.labelling(task.photo.name).labels) == len(task.photo.objects)

    def _box_all(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self._mend_proposals(task)
        guessed = [task for task in tasks if self._guess(task.photo.name, Box(0, 0, 1, 1))]
        if not self._is_guessing and len({e.class_name for task in guessed for e in task.faults()[0]}) > 1:
            self.actions[Action.OTHER] += 1  # T, which holds until a class is chosen
            self._is_guessing = True
        for task in guessed if self._is_guessing else ():
            self._box_well_guessed(task)
        while lacking := [(task, own) for task in tasks for own in task.faults()[0]]:
            task, own = min(lacking, key=lambda pair: self._turn(pair[1].class_name))
            if (self._is_guessing and task in guessed) or own.class_name != self._class_name:
                self._class_name, self._is_guessing = own.class_name, False
                self._type(own.class_name)
            self._add(task, own, self._offer(task, own, lambda _: self._class_name))

    def _turn(self, class_name: str) -> tuple[bool, int]:
        return class_name != self._class_name, self._names.index(class_name)

    def _type(self, class_name: str) -> None:
        self.actions[Action.CLASS] += 1 if self._names.index(class_name) < 10 else 2

    def _mend_proposals(self, task: Task) -> None:
        while self._mend_proposal(task):
            pass

    def _mend_proposal(self, task: Task) -> bool:
        """One that a drag of a handle, or Alt and a class's number, makes right."""
        lacking, wrong = task.faults()
        for (key, proposal), own in product(wrong.items(), lacking):
            if proposal.class_name == own.class_name and (box := _one_drag(proposal.box, own.box)):
                self.actions[Action.MEND] += 1
                return bool(task.work.change(key, "drag", box=box))
            if iou(_accepted(proposal.box), own.box) >= GOOD_IOU:
                self._type(own.class_name)
                return bool(task.work.change(key, "change of class", class_name=own.class_name))
        return False

    def _box_well_guessed(self, task: Task) -> None:
        """The objects whose offer shows the right class. A box that is dragged may still get another."""

        def guess(box: Box) -> str:
            return self._guess(task.photo.name, box) or ""

        for own in task.faults()[0]:
            offer = self._offer(task, own, guess) if guess(own.box) and own in task.faults()[0] else None
            if offer and guess(offer) == own.class_name:
                box = self._add(task, own, offer)
                if guess(box) != own.class_name:
                    self._type(own.class_name)  # with Alt

    def _add(self, task: Task, own: Label, offer: Box | None) -> Box:
        """Asking for the second offer would cost more than a drag."""
        box = offer if offer and iou(offer, own.box) >= GOOD_IOU else own.box
        self.actions[Action.CLICK if box is offer else Action.DRAG] += 1
        task.work.add(label := Label(new_label_key(), own.class_name, box))
        crowd = sum(each.class_name == own.class_name for each in task.faults()[0])
        if self._find_more and crowd >= _CROWD and task.may_search:
            self.actions[Action.OTHER] += 1  # M
            task.may_search = False
            task.work.propose(self._find_more(task.photo.name, label))
            self._mend_proposals(task)
        return box

    def _offer(self, task: Task, own: Label, class_for: Callable[[Box], str]) -> Box | None:
        """The first at the object's centre. If that is poor, the user waits for a closer view."""
        if not self._clicks:
            return None
        styles = {name: ClassStyle.in_images(self.folder.dataset.images, name) for name in self._names}
        x, y = np.add(own.box[:2], own.box[2:]) / 2
        while True:
            boxes, better_view = task.photo.prepared.offers(x, y, lambda box: styles[class_for(box)])
            if better_view is None or (boxes and iou(boxes[0], own.box) >= GOOD_IOU):
                return next(iter(boxes), None)
            task.photo.prepared.prepare(better_view)


def _accepted(box: Box) -> Box:
    return Box(*map(round, box))


def _one_drag(box: Box, wanted: Box) -> Box | None:
    """The best that moving one corner gives, if that is good and the box was on the object to begin with."""
    moved = (
        Box(*(round(wanted[side] if side in corner else box[side]) for side in range(4)))
        for corner in product((0, 2), (1, 3))
    )
    best = max(moved, key=lambda each: iou(each, wanted))
    return best if iou(best, wanted) >= GOOD_IOU and iou(box, wanted) >= 0.3 else None
