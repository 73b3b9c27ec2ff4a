"""Below the tree: how far it has grown over the unlabelled photos, and the way to label what is new."""

from PySide6.QtWidgets import QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import ElidedLabel, button, row
from hdpm_app.widgets.status import Activity
from hdpm_core.backbones.weights import missing
from hdpm_core.base.wording import count

_PHOTOS_AT_ONCE = 12  # after which it pays to train again
_SEARCH_TIP = "Show each sub-category's look-alikes in them, and the looks that the tree lacks"
_LABEL_TIP = "Open the photos that should teach most: those with looks that no tree covers, of any class"


class SurveyBar(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._surveying = workspace, workspace.surveying
        self.words, activity = ElidedLabel(role="muted"), Activity(workspace.surveying.task)
        self.search = button("", "image-search-outline", _SEARCH_TIP, self._search)
        self.label_new = button("", "new-box", _LABEL_TIP, self._label_new, primary=True)
        self.setLayout(layout := row(self.words, activity, self.search, self.label_new, grow=self.words))
        layout.setStretchFactor(activity, 1)

    def refresh(self) -> None:
        surveying = self._surveying
        survey, left, running = surveying.survey, surveying.unsearched, surveying.task.running
        new = len(survey.to_label(_PHOTOS_AT_ONCE))
        self.setVisible(bool(left or survey.searched))
        self.words.setText(f"Searched {count(survey.searched, 'unlabelled photo')}." * bool(survey.searched))
        self.words.setVisible(not running)
        more = f"{left:,} more" if survey.searched else count(left, "unlabelled photo")
        self.search.setText(f"Search {more if left else 'again'}")
        self.search.setVisible(bool(left or surveying.has_more) and not running)
        self.label_new.setText(f"Label {count(new, 'photo')} with new looks")
        self.label_new.setVisible(bool(new))

    def _search(self) -> None:
        if missing(weights := self._surveying.weights):
            reason = "Comparing looks needs pretrained networks."
            self._workspace.weights_wanted.emit(reason, weights, self._search)
        else:
            self._surveying.search()

    def _label_new(self) -> None:
        self._surveying.label(self._surveying.survey.to_label(_PHOTOS_AT_ONCE))
