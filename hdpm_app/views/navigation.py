"""The buttons that lead on to a next step. Several pages offer them, in the same words."""

from PySide6.QtWidgets import QPushButton

from hdpm_app.commands import Commands
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.widgets.controls import button

NETWORK_MISSING = "The pretrained network is missing", "This run's model cannot detect without it."


def open_dataset(commands: Commands) -> QPushButton:
    tip = "Choose a folder of images"
    return button("Open dataset…", "folder-image", tip, commands.open_dataset.trigger, primary=True)


def try_demo(commands: Commands) -> QPushButton:
    return button("Try the demo", "play-circle-outline", "Train on a drawn dataset", commands.demo.trigger)


def open_model(commands: Commands) -> QPushButton:
    return button("Open model…", "cube-outline", "A .hdpm or .mat file", commands.open_model.trigger)


def go_to_train(workspace: Workspace) -> QPushButton:
    """With no box to train on, it leads to the editor."""

    def has_no_boxes() -> bool:
        return workspace.dataset is not None and not workspace.dataset.class_counts()

    def go() -> None:
        workspace.go_to(Page.DATASET if has_no_boxes() else Page.TRAIN)

    result = button("Go to Train", "arrow-left", "Take the next step towards a detector", go, primary=True)
    workspace.editing.changed.connect(
        lambda: result.setText("Label some photos first" if has_no_boxes() else "Go to Train")
    )
    return result


def train_again(workspace: Workspace) -> QPushButton:
    tip = "Start a new run from this one's tree, which is quicker than training anew. This run is kept."
    return button("Train again with my corrections", "refresh", tip, workspace.train_again)


def get_network(workspace: Workspace) -> QPushButton:
    tip = "Download it, or choose a folder that holds it"
    return button("Get it…", "download", tip, workspace.offer_model, primary=True)
