"""Keeping, comparing and handing on a project."""

import json
import shutil
from dataclasses import replace

import pytest
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QApplication

from hdpm_app import cli
from hdpm_app.widgets import dialogs
from hdpm_core.data.dataset import Curation
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate, mean_aps
from hdpm_core.model.model_file import save_model
from hdpm_core.runs.run_folder import is_run, read_header, write_header
from tests.data.making import contents

FIRST, SECOND = "run-1_2026-05-06_0708", "run-2_2026-05-06_0709"


@pytest.fixture
def project(trained, reef):
    """With the trained run, and a later one that saw an image less and misses every fish."""
    for name in (FIRST, SECOND):
        folder = shutil.copytree(trained.folder, reef / ".hdpm" / "runs" / name)
        write_header(folder, replace(trained.header, dataset_path=reef))
    (fish,) = trained.model.classes
    blind = replace(fish, scale=replace(fish.scale, largest=0.2))
    save_model(replace(trained.model, classes=(blind,)).with_thresholds({"fish": 1}), folder / "model.hdpm")
    tree = json.loads((file := folder / "class-1" / "tree.json").read_text())
    file.write_text(json.dumps(tree | {"other_images": tree["other_images"][1:]}))
    return reef


def rows(table, parent=None):
    parent = parent or table.invisibleRootItem()
    items = map(parent.child, range(parent.childCount()))
    return [[item.text(place) for place in range(item.columnCount())] for item in items]


def open_runs(user, dataset):
    user.open(dataset)
    user.go_to("Runs")
    user.wait_until_idle()
    return user.window.runs


def test_a_copy_in_a_new_home_has_all_the_work(start, trained, project, tmp_path, monkeypatch, capsys):
    user = start()
    page = open_runs(user, project)
    figures = [f"{ap:.1f}" for ap in mean_aps(evaluate(trained.model, user.workspace.dataset))]
    user.click_row(page.table, 1)
    for command, text in ((page.rename, "<b>Best"), (page.note, "before the storm")):
        with user.answering(text):
            command.trigger()
    page.use.trigger()
    user.wait_until_idle()
    user.workspace.training.name_node("fish", "root", "All my fish")
    saved, unsaved, kept = [image for image in user.workspace.dataset.training_images() if image.labels][:3]
    user.delete_box(saved.name, "0")
    user.press("Ctrl+S")
    user.wait_until_idle()
    user.delete_box(unsaved.name, "0")
    user.workspace.editing.judge(Verdict.KEEP, [Subject(kept.name, "0")])
    before = user.workspace.dataset
    user.quit()

    copy = shutil.copytree(project, tmp_path / "other computer" / "lagoon", copy_function=shutil.copyfile)
    kept_files = [file for file in copy.glob(".hdpm/**/*") if file.is_file()]
    assert kept_files and not [file for file in kept_files if bytes(tmp_path) in file.read_bytes()]
    shutil.rmtree(project)
    for variable in ("HDPM_DATA_DIR", "HDPM_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "other computer" / variable))
    user = start()
    page = open_runs(user, copy)
    dataset, training = user.workspace.dataset, user.workspace.training
    assert [image.labels for image in dataset.images] == [image.labels for image in before.images]
    assert dataset.edited_images == (unsaved.name,) and dataset.image(kept.name).labels[0].kept
    assert (training.folder, training.trees["fish"].names) == (
        copy / ".hdpm/runs" / FIRST,
        {"root": "All my fish"},
    )
    assert all(sample.path.is_file() for sample in training.trees["fish"].samples)
    row = rows(page.table)[1]
    assert row[:8] == [
        "<b>Best  (in use)",
        "before the storm",
        "2026-05-06 07:08",
        "HOG, quick",
        "1",
        "36",
        *figures,
    ]
    assert row[8].endswith(" ms")
    (recent,) = user.workspace.preferences.recent()
    assert recent.score == f"mAP50 {figures[0]}" and recent.picture.startswith(str(copy))
    user.choose_in_menu(user.window.commands.restore)
    user.wait_for(user.window.commands.restore_dialog.isVisible)
    assert user.window.commands.restore_dialog.versions.count() == 1
    user.window.commands.restore_dialog.reject()

    assert cli.run(["runs", str(copy), "--json"]) == 0
    newer, older = json.loads(capsys.readouterr().out)
    assert (newer["name"], newer["in_use"], older["path"]) == ("Run 2", False, str(training.folder))
    assert [f"{older[key]:.1f}" for key in ("map50", "map")] == figures


def test_compare_two_runs_and_delete_the_worse(user, project, monkeypatch):
    page = open_runs(user, project)
    view, workspace = page.side_by_side, user.workspace
    a, b = (row[6] for row in rows(page.table))
    assert view.verdict.text().startswith(
        f"AP50 on 6 test images is {a} for Run 2 (A), and {b} for Run 1 (B)."
    )
    assert rows(view.table)[0][2:4] == [a, b]
    assert rows(view.table)[0][4].endswith(f"−{float(b) - float(a):.1f}")
    assert "1 image fewer" in view.changes.text()
    boxes = workspace.evaluating.diagnosis(workspace.evaluating.evaluation).boxes("fish")
    recalled = sum(len(pair.ours.missed - pair.theirs.missed) for pair in view.disagreements)
    groups = rows(view.table, view.table.topLevelItem(0))
    assert groups and {row[2] for row in groups} == {"0%"}
    assert 0 < recalled == round(sum(int(row[1]) * int(row[3][:-1]) / 100 for row in groups)) <= boxes

    view.table.setCurrentItem(view.table.topLevelItem(0).child(len(groups) - 1))
    assert view.heading.text().endswith(f"fish, {groups[-1][0].removeprefix('Recall in ')}")

    monkeypatch.setattr(dialogs, "ask_which", lambda *question: question[-1])
    user.click_row(page.table, 0)
    user.press("Del")
    user.wait_until_idle()
    assert [path.name for path in (project / ".hdpm" / "runs").iterdir()] == [FIRST]
    assert workspace.training.folder.name == FIRST and page.comparison.title.text().startswith("Nothing to")


def test_a_run_that_trained_on_a_test_image_is_marked(project, capsys):
    editor = DatasetEditor.open(project)
    image = next(image for image in editor.dataset.training_images() if image.labels)
    editor.set_labellings({image.name: replace(Labelling.of(image), curation=Curation(split="test"))})
    assert cli.run(["runs", str(project)]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[-1].count("*") == 2 and "* Run 1 trained on 1 test image, so" in err


def test_locate_the_dataset_of_a_run_and_copy_that_in(user, trained, reef, pets, tmp_path, monkeypatch):
    run = shutil.copytree(trained.folder, tmp_path / "sent" / "run")
    write_header(run, replace(trained.header, dataset_path=tmp_path / "gone"))
    user.open(run)
    assert "Locate the dataset" in user.read_error()
    answers = iter((pets, reef))
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: next(answers))
    user.click(user.window.toolbar.locate)
    assert "does not have the images" in user.read_error()
    user.click(user.window.toolbar.locate)
    user.wait_until_idle()
    training = user.workspace.training
    assert (user.workspace.dataset.root, training.folder, read_header(run).dataset_path) == (reef, run, reef)
    assert (
        training.trees["fish"].samples[0].path.is_relative_to(reef)
        and not user.window.toolbar.locate.isVisible()
    )

    user.go_to("Runs")
    user.window.runs.copy_in.trigger()
    user.wait_until_idle()
    assert user.workspace.runs() == [training.folder] == [reef / ".hdpm" / "runs" / "run"] and is_run(run)


def test_a_read_only_dataset_says_where_its_work_is_kept(user, pets):
    pets.chmod(0o555)
    user.open(pets)
    assert "pets is read-only, so your edits and runs are kept in" in user.window.messages.texts()[0]
    user.delete_box("a", "0")
    user.workspace.choose_class("dog")
    user.open(pets)
    assert (len(user.boxes("a")), user.workspace.class_name) == (1, "dog") and not (pets / ".hdpm").exists()


@pytest.mark.parametrize("answer", [None, "Quit and keep them", "Save and quit"])
def test_quitting_mentions_unsaved_edits(user, pets, answer, monkeypatch):
    user.open(pets)
    assert not (pets / ".hdpm").exists()
    before, asked = contents(pets), []
    user.delete_box("a", "0")
    monkeypatch.setattr(dialogs, "ask_which", lambda _, *words: asked.append(words) or answer)
    QApplication.sendEvent(user.window.windowHandle(), QCloseEvent())  # as its close button does
    QApplication.processEvents()
    user.wait_until_idle()
    assert "1 image are not in the label files" in asked[0][0] and answer in (None, *asked[0][2:])
    assert (user.window.isVisible(), contents(pets) != before) == (answer is None, answer == "Save and quit")
    assert len(open_dataset(pets).image("a").labels) == 1


def test_add_the_labelled_images_that_the_lists_omit(user, pets):
    (pets / "train.txt").write_text("a\n")
    (pets / "test.txt").write_text("c\nd\n")
    user.open(pets)
    problems = user.window.dataset.summary.problems
    assert problems.item(1).text() == "Add them to the train split"
    problems.clicked.emit(problems.model().index(1, 0))
    assert user.workspace.dataset.problems == ()
    user.press("Ctrl+S")
    user.wait_until_idle()
    assert (pets / "train.txt").read_text() == "a\nb\n" and open_dataset(pets).image("b").split == "train"
