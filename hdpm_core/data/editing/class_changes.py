"""Changes to a whole class. Each gives the new labelling of every image that it touches."""

from collections.abc import Callable
from dataclasses import replace

from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.editing.verdicts import Labelling


def renaming(dataset: Dataset, old: str, new: str, *, merge: bool) -> dict[str, Labelling]:
    """A renamed class is complete where it was. A merged one is complete only where both parts were."""

    def change(image: ImageRecord) -> Labelling:
        # A name that the files lack would otherwise count as a class that has only just been started.
        renamed_to = "" if merge or old in image.started_classes else new
        labels = tuple(
            replace(label, class_name=new, renamed_to=renamed_to) if label.class_name == old else label
            for label in image.labels
        )
        marks = image.complete_for - {old, new}
        complete = image.is_complete_for(old) and (image.is_complete_for(new) or not merge)
        if complete and marks != image.complete_for:
            marks |= {new}
        dismissed = tuple((new if name == old else name, box) for name, box in image.dismissed)
        return Labelling(labels, dismissed, marks, image.curation)

    return _changed(dataset, change)


def deleting(dataset: Dataset, name: str) -> dict[str, Labelling]:
    def change(image: ImageRecord) -> Labelling:
        labels = tuple(label for label in image.labels if label.class_name != name)
        dismissed = tuple(dismissal for dismissal in image.dismissed if dismissal[0] != name)
        return Labelling(labels, dismissed, image.complete_for - {name}, image.curation)

    return _changed(dataset, change)


def completing(dataset: Dataset, name: str, others: set[str]) -> dict[str, Labelling]:
    """For a class that was started late: complete wherever all the `others` are so."""
    return {
        image.name: Labelling.of(image).completing(name)
        for image in dataset.images
        if image.checked and all(map(image.is_complete_for, others)) and not image.is_complete_for(name)
    }


def _changed(dataset: Dataset, change: Callable[[ImageRecord], Labelling]) -> dict[str, Labelling]:
    return {image.name: new for image in dataset.images if (new := change(image)) != Labelling.of(image)}
