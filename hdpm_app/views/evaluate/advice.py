"""What to do next, each step said once, and the findings behind it for the chosen class."""

from html import escape

from PySide6.QtCore import QUrl, Signal
from PySide6.QtWidgets import QTextBrowser

from hdpm_app.views.evaluate.breakdown import examples_of
from hdpm_app.views.evaluate.snapshot import Snapshot
from hdpm_app.widgets.grades import GRADE_ICONS
from hdpm_app.widgets.theme import colour
from hdpm_core.base.wording import count
from hdpm_core.evaluation.advice import REMEDIES, Advice, Grade, advise, next_steps
from hdpm_core.evaluation.outcomes import Cause

_UNFINISHED = (
    "<b>{} cannot measure the model yet.</b> On Dataset, choose “Not labelled” and “Test” above the images, "
    "and press F on each once it has all its boxes. Unchecked proposals there flatter the model."
)


class AdviceView(QTextBrowser):
    picked = Signal(object)  # a `Selection`
    class_wanted = Signal(object)
    curve_wanted = Signal()
    photos_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._advice: list[Advice] = []
        self.setAccessibleName("Advice")
        self.setOpenLinks(False)
        self.anchorClicked.connect(self._follow)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        everything = advise(snapshot.evaluation, snapshot.diagnosis, snapshot.leaves, snapshot.curves)
        self._advice = [advice for advice in everything if snapshot.class_name in (None, advice.class_name)]
        unfinished = snapshot.evaluation.unfinished_tests
        paragraphs = [_UNFINISHED.format(count(unfinished, "unfinished test image"))] if unfinished else []
        numbers = {advice.class_name: number for number, advice in enumerate(self._advice)}
        for remedy, needy in next_steps(self._advice).items():
            names = ", ".join(_link(f"class-{numbers[name]}", escape(name)) for name in needy)
            whose = f" For {names}." if len(numbers) > 1 else ""
            more = f" {_link('photos', 'Add photos')}" if remedy == REMEDIES[Cause.MISSED] else ""
            paragraphs.append(f"<b>{escape(remedy)}</b>{whose}{more}")
        if len(self._advice) == 1:
            (advice,) = self._advice
            ink = colour(GRADE_ICONS[advice.grade][1]).name()
            title = f'<b>{escape(advice.class_name)}: <span style="color: {ink}">{advice.grade}</span></b>'
            link = "" if advice.cause is None else " " + _link("examples-0", "See the examples")
            paragraphs.append(f"{title}<br>{escape(' '.join(advice.sentences))}{link}")
        else:
            settled = "" if next_steps(self._advice) else "No class has a costly kind of error. "
            paragraphs.append(f"{settled}Choose a class for its own figures and weak spots.")
        # The curve is measured on the test split, so it cannot tell where that is too small.
        if not snapshot.curves and any(advice.grade != Grade.UNKNOWN for advice in self._advice):
            paragraphs.append(f"Would more labels help? {_link('curve', 'The learning curve')} can tell.")
        scrolled = self.verticalScrollBar().value()
        self.setHtml("".join(f'<p style="margin: 0 0 8px 0">{paragraph}</p>' for paragraph in paragraphs))
        self.verticalScrollBar().setValue(scrolled)

    def _follow(self, link: QUrl) -> None:
        if link.toString() == "curve":
            self.curve_wanted.emit()
        elif link.toString() == "photos":
            self.photos_wanted.emit()
        else:
            kind, number = link.toString().split("-")
            advice = self._advice[int(number)]
            if kind == "class":
                self.class_wanted.emit(advice.class_name)
            if advice.cause is not None:
                self.picked.emit(examples_of(advice.class_name, advice.cause))


def _link(target: str, text: str) -> str:
    return f'<a href="{target}" style="color: {colour("accent").name()}">{text}</a>'
