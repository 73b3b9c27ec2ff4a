"""The choice between the run's model and an opened file, which Detect and Evaluate share."""

from PySide6.QtWidgets import QComboBox

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import chooser
from hdpm_core.base.wording import count


def model_chooser(workspace: Workspace) -> QComboBox:
    models, detecting = chooser("The model to detect with"), workspace.detecting

    def refresh() -> None:
        models.clear()
        if detecting.trained is not None:
            names = detecting.trained.class_names
            subject = ", ".join(names) if len(names) <= 2 else count(len(names), "class", "classes")
            models.addItem(f"{subject} ({'this run' if workspace.training.finished else 'so far'})", False)
        if detecting.opened is not None:
            models.addItem(detecting.opened[0].name, True)
        models.setCurrentIndex(models.findData(detecting.model is not detecting.trained))
        models.setEnabled(detecting.model is not None)

    models.setPlaceholderText("None yet")
    models.activated.connect(lambda place: detecting.prefer_opened(models.itemData(place)))
    detecting.model_changed.connect(refresh)
    refresh()
    return models
