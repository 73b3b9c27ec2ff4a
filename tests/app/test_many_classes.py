import shutil
import threading
from dataclasses import replace

import pytest

from hdpm_app.state import tasks
from hdpm_app.widgets import dialogs
from hdpm_core.base.events import Progress
from hdpm_core.model.events import ModelSaved, TreeStarted
from hdpm_core.model.model_file import load_model
from hdpm_core.runs.run_folder import load_run
from hdpm_core.two_stage.progress import BOX_HEAD


@pytest.fixture
def lagoon(trained, tmp_path):
    """Two classes that train in a moment, and one with too few boxes."""
    folder = tmp_path / "lagoon"
    folder.mkdir()
    images = list(dict.fromkeys(sample.path for sample in trained.trees["fish"].samples))
    for image, name in zip(images, ["cod"] * 4 + ["<b>eel"] * 3 + ["ray"], strict=False):
        text = (trained.dataset_path / "Annotations" / f"{image.stem}.xml").read_text()
        text = text.replace(">fish<", f">{name.replace('<', '&lt;')}<", 1 if name == "ray" else -1)
        (folder / f"{image.stem}.xml").write_text(text.replace(">fish<", ">cod<"))
        shutil.copy(image, folder)
    (folder / "train.txt").write_text("\n".join(image.stem for image in images[:8]))
    return folder


def states(queue):
    return dict(queue.list.item(place).text().split("\n") for place in range(queue.list.count()))


@pytest.mark.usefixtures("brief_box_head")
def test_train_every_class_into_one_model_file_and_again(user, lagoon, tmp_path, monkeypatch):
    user.open(lagoon)
    user.go_to("Train")
    page = user.window.train
    user.tick(page.setup.choices.features.buttons["hog"])
    assert (
        "of 3 classes" in page.setup.amount.text() and "'ray' needs at least 3" in page.setup.caution.text()
    )
    user.train_on_hog("Quick")
    assert states(page.queue)["<b>eel"] == "Waiting" or states(page.queue)["cod"] == "Waiting"
    user.wait_until_idle()
    assert states(page.queue) == {"cod": "Trained", "<b>eel": "Trained", "ray": "Left out"}
    assert page.queue.heading.text() == "2 of 3 trained" and "ray" in user.window.messages.texts()[-1]

    for place, name in enumerate(states(page.queue)):
        user.click_row(page.queue.list, place)
        assert user.workspace.class_name == name and (user.workspace.tree is None) == (name == "ray")
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    user.window.commands.save_model.trigger()
    user.wait_until_idle()
    assert set(load_model(tmp_path / "2-classes.hdpm").class_names) == {"cod", "<b>eel"}

    user.click_row(page.queue.list, 0)
    corrected, sample = user.workspace.class_name, user.workspace.tree.samples[0]
    user.delete_box(sample.image, sample.label_key)
    user.wait_for(page.banner.again.isVisible)
    user.click(page.banner.again)
    user.wait_until_idle()
    assert page.queue.heading.text() == "2 of 3 trained" and user.workspace.class_name == corrected
    assert page.banner.words.text().startswith("No AP before and after")


def test_the_default_shows_its_stages_and_offers_a_first_model(user, two_stage, weights, monkeypatch):
    go_on = threading.Event()

    def replay(_dataset, _names, out, _settings, monitor, **_):
        shutil.copytree(two_stage.run.folder, out, dirs_exist_ok=True)
        for event in two_stage.events:
            monitor.report(event)
            if isinstance(event, Progress) and (event.task, event.done) == (BOX_HEAD, 2):
                go_on.wait(60)
        return load_run(out)

    monkeypatch.setattr(tasks, "train", replay)
    user.open(two_stage.dataset.root)
    user.go_to("Train")
    page, chosen = user.window.train, user.workspace.class_name
    user.click(page.setup.train)
    user.wait_for(lambda: user.workspace.training.model and page.header.detail.text().startswith(BOX_HEAD))
    assert page.header.status.text().startswith("Training 2 classes: 8")
    assert states(page.queue) == {"ring": "Training", "cross": "Training"}
    assert user.workspace.class_name == chosen and not page.node_panel.tabs.isTabVisible(3)  # Filters
    *folds, final = page.losses.lines
    assert page.losses.isVisible() and len(final) == 2 and folds[0][-1][1] < folds[0][0][1]
    go_on.set()
    user.wait_until_idle()
    assert states(page.queue) == {"ring": "Trained", "cross": "Trained"}  # not graded by the folds
    assert page.queue.heading.text() == "2 of 2 trained"


def test_a_first_tree_is_called_a_draft_and_each_later_model_replaces_the_first(
    user, two_stage, weights, monkeypatch
):
    turns, run = threading.Semaphore(0), two_stage.run

    def replay(_dataset, _names, out, _settings, monitor, **_):
        shutil.copytree(run.folder, out, dirs_exist_ok=True)
        for changes in ({"validation_images": ()}, {}):
            for tree in run.trees.values():
                monitor.report(TreeStarted(replace(tree, **changes), 0.0))
            monitor.report(ModelSaved(run.model.class_names))
            turns.acquire(timeout=60)
        return load_run(out)

    monkeypatch.setattr(tasks, "train", replay)
    user.open(two_stage.dataset.root)
    user.go_to("Train")
    page, detecting = user.window.train, user.workspace.detecting
    user.click(page.setup.train)
    user.wait_for(lambda: detecting.model)
    assert "draft" in page.notes.text() and "first model" in page.header.status.text()
    assert "held out" not in page.node_panel.meaning.text().lower()
    first = detecting.model
    turns.release()
    user.wait_for(lambda: detecting.model is not first)
    assert user.workspace.training.live and "draft" not in page.notes.text()
    turns.release()
    user.wait_until_idle()
