"""The choice between the run's model and an opened file, which Detect and Evaluate share."""

from PySide6.QtWidgets import QComboBox

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import chooser


def model_chooser(workspace: Workspace) -> QComboBox:
    models, detecting = chooser("The model to detect with"), workspace.detecting

    def refresh() -> None:
        models.clear()
        if detecting.trained is not None:
            models.addItem(workspace.run_name() + " (so far)" * (not workspace.training.finished), False)
        if detecting.opened is not None:
            models.addItem(detecting.opened[0].name, True)
        models.setCurrentIndex(models.findData(detecting.model is not detecting.trained))
        models.setEnabled(detecting.model is not None)

    models.setPlaceholderText("None yet")
    models.activated.connect(lambda place: detecting.prefer_opened(models.itemData(place)))
    detecting.model_changed.connect(refresh)
    workspace.project.changed.connect(refresh)
    refresh()
    return models
