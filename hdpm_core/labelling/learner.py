"""Model-assisted labelling: a model learns while the user labels, and proposes the boxes of the other images.

docs/method/labelling.md gives the method.
"""

from collections.abc import Container, Iterable, Sequence

from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.labelling.active_learning import most_useful
from hdpm_core.labelling.live_model import LiveModel, Step
from hdpm_core.labelling.pool import Pool
from hdpm_core.labelling.predictions import Predictions


class Learner:
    """Joins the `pool` of images, the `live` model and its `predictions`. It starts no thread.

    Its driver says what the user sees, and runs the steps wherever it likes:

        learner.see(dataset, ["cat", "dog"], dataset.natural_order, on_show=["photo7"])
        while step := learner.next_step():
            step.take(step.work(Monitor()))
        learner.proposals(dataset.image("photo7"))  # [Proposal("cat", Box(12, 40, 96, 130), 0.87)]

    Boxes are pixel edges from 0 in the whole image, and confidences are probabilities.
    """

    def __init__(self) -> None:
        self.pool = Pool()
        self.live = LiveModel(self.pool)
        self.predictions = Predictions(self.pool, self.live)
        self.chosen_threshold: float | None = None  # the user's, in place of the model's
        self._automatic_threshold = self.live.threshold  # it stands still with the boxes on show

    @property
    def threshold(self) -> float:
        return self._automatic_threshold if self.chosen_threshold is None else self.chosen_threshold

    def see(
        self, dataset: Dataset, class_names: Sequence[str], order: Sequence[str], on_show: Sequence[str]
    ) -> None:
        """`order` names the images that the user is going through, and `on_show` one or a sheet of them."""
        if list(on_show) != list(self.pool.on_show):
            self._automatic_threshold = self.live.threshold
        self.pool.see(dataset, class_names, order, on_show)

    def rename(self, old: str, new: str) -> None:
        """Or accepting a proposal would bring the old name back. With no `new` name, the class is gone."""
        self.live.rename(old, new)
        self.predictions.rename(old, new)

    def proposals(self, image: ImageRecord) -> list[Proposal]:
        """The likeliest first. Answered ones are among them, since undo may open them again."""
        found = self.worth_showing(self.predictions.of(image.name), image)
        return [proposal for proposal in found if not image.is_complete_for(proposal.class_name)]

    def worth_showing(self, found: Iterable[Proposal], image: ImageRecord) -> list[Proposal]:
        found = found if takes_proposals(image) else ()
        return [p for p in found if p.reaches(self.threshold) and not p.is_contradicted(image.labels)]

    def next_images(self, count: int = 1, but: Container[str] = ()) -> list[str]:
        """The names of the images to label next. Without a model, they are simply the next in order."""
        if not self.pool.is_open:
            return []
        finished = [image for image in self.live.learnt.values() if image.checked]
        return most_useful(self.pool, self.predictions.by_image, finished, count, but)

    def next_step(self) -> Step | None:
        """The most urgent. It is to be taken before another is asked for."""
        if not self.pool.is_open:
            return None
        self.predictions.follow_model()
        if not any(map(self.predictions.is_held, self.pool.on_show)):
            self._automatic_threshold = self.live.threshold
        if step := self.predictions.search_on_show():
            return step
        if self.live.is_behind():
            return self.live.update(self.predictions.by_image)
        return None if self.live.model is None else self.predictions.search_ahead(self.next_images)
