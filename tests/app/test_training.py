import shutil
from dataclasses import replace

import pytest

from hdpm_app.state import tasks
from hdpm_app.state.workspace import Page
from hdpm_app.views.train.cards import Card
from hdpm_app.widgets import dialogs
from hdpm_core.base.events import Notice
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.labelling.survey import Survey
from hdpm_core.model.events import NodeDone
from hdpm_core.model.model_file import load_model
from hdpm_core.model.tree import ROOT_ID, Node, Tree
from hdpm_core.runs.run_folder import load_run
from tests.data.making import contents
from tests.runs.small import model_bytes


@pytest.fixture
def pause_after_root(monkeypatch):
    """Training waits for Stop once its root is done, however slowly the test goes."""
    train = tasks.train

    def pausing_train(dataset, class_names, out, settings, monitor, **options):
        def listen(event):
            monitor.report(event)
            if isinstance(event, NodeDone) and event.node_id == ROOT_ID:
                monitor.stop.wait()

        return train(dataset, class_names, out, settings, replace(monitor, listener=listen), **options)

    monkeypatch.setattr(tasks, "train", pausing_train)


def begin_training(user, dataset):
    user.open(dataset)
    user.click(user.window.dataset.summary.next_step)
    user.train_on_hog("Quick")


def test_train_stop_use_what_is_there_and_resume_another_day(start, reef, trained, pause_after_root):
    user, untouched = start(), contents(reef)
    page, training = user.window.train, user.workspace.training
    begin_training(user, reef)
    user.wait_for(lambda: page.curves.loss.lines)
    assert page.tree_view.hasFocus()
    assert (
        page.header.status.text().startswith("Training fish") and not user.window.toolbar.classes.isEnabled()
    )
    user.wait_for(lambda: user.workspace.tree.nodes[ROOT_ID].fit)
    user.click(page.header.stop)
    user.wait_until_idle()
    assert page.header.status.text().startswith("Stopped") and not training.finished
    assert training.folder.parent == reef / ".hdpm" / "runs" and contents(reef) == untouched

    user.go_to("Review")
    user.click(user.window.review.activity.cancel)
    user.click(user.window.review.listing.outliers)
    assert user.window.review.grid.count()
    user.open(reef / "JPEGImages" / "train-001.jpg")
    assert len(user.workspace.detecting.predictions) == 1
    user.quit()

    later = start()
    later.open(reef)
    later.go_to("Train")
    later.click(later.window.train.header.resume)
    later.wait_until_idle()
    assert later.workspace.training.finished and later.workspace.training.folder == training.folder
    assert later.workspace.tree.selection == trained.trees["fish"].selection
    assert model_bytes(training.folder) == model_bytes(trained.folder)


@pytest.mark.usefixtures("brief_box_head")
def test_detect_while_training_then_close_the_window(user, reef, pause_after_root):
    user.open(reef)
    user.go_to("Train")
    user.train_on_hog("Quick")
    user.drop(reef / "JPEGImages" / "test-001.jpg")
    user.wait_for(lambda: user.workspace.detecting.predictions)
    folder = user.workspace.training.folder
    assert user.workspace.training.live is not None
    user.quit()
    run = load_run(folder)
    assert not run.finished and run.trees["fish"].nodes[ROOT_ID].fit is not None


def test_try_the_demo(user, pause_after_root):
    user.click(user.window.welcome.demo_card)
    user.wait_for(lambda: user.workspace.tree)
    assert user.window.page == Page.TRAIN and user.window.train.header.stop.isVisible()
    assert user.workspace.class_name == "fish" and user.window.detect.table.rows


def test_training_goes_on_if_the_user_declines_to_stop_it(user, reef, pets, monkeypatch, pause_after_root):
    begin_training(user, reef)
    monkeypatch.setattr(dialogs, "confirm_stopping", lambda _: False)
    user.drop(pets)
    assert not user.workspace.opening.running and not user.workspace.training.live.job.stopping
    monkeypatch.setattr(dialogs, "confirm_stopping", lambda _: True)
    user.open(pets)
    assert (user.workspace.class_name, user.workspace.training.trees) == ("cat", {})


def test_resuming_after_a_correction_points_to_a_new_run(user, reef, pause_after_root):
    begin_training(user, reef)
    user.wait_for(lambda: user.workspace.tree)
    user.click(user.window.train.header.stop)
    user.wait_until_idle()
    sample = user.workspace.tree.samples[0]
    user.delete_box(sample.image, sample.label_key)
    user.click(user.window.train.header.resume)
    assert user.workspace.training.folder.name in user.read_error()
    assert "Train anew" in user.window.messages.texts()[-1] and user.window.train.header.anew.isEnabled()


def test_a_class_with_no_box_to_train_on_is_refused_in_words(user, pets):
    for file in pets.glob("*.xml"):
        file.write_text(file.read_text().replace("cat</name>", "cat</name><difficult>1</difficult>"))
    begin_training(user, pets)
    error = user.read_error()
    assert "cat" in error and "unexpected" not in error
    assert user.window.train.setup.train.isEnabled() and not list(
        (user.workspace.dataset.root / ".hdpm" / "runs").iterdir()
    )


def test_look_into_a_node(user, trained):
    user.open(trained.folder)
    page, tree = user.window.train, trained.trees["fish"]
    node = next(each for each in tree.nodes.values() if each.fit and each.id != ROOT_ID)
    user.click_card(page.tree_view, node.id)
    user.wait_until_idle()
    tiles = [page.node_panel.examples.describe(row) for row in range(page.node_panel.examples.grid.count())]
    assert page.node_panel.title.text() == tree.title(node.id)
    assert [tile.picture.box for tile in tiles] == [tree.samples[index].box for index in node.members]
    for text, marked in (
        ("ablated", node.fit.ablated),
        ("held out", {index for index, sample in enumerate(tree.samples) if sample.held_out}),
    ):
        assert [text in dict(tile.badges) for tile in tiles] == [index in marked for index in node.members]
    assert len(page.node_panel.filters.pairs) == len(node.fit.dpm.components)
    user.press("Left")
    assert page.tree_view.chosen == node.parent_id


def test_measure_the_model_and_save_it(user, trained, tmp_path, monkeypatch):
    user.open(trained.folder)
    user.click(user.window.train.header.test)
    user.wait_until_idle()
    dataset = open_dataset(trained.dataset_path)
    expected = evaluate(trained.model, dataset)["fish"].ap50
    assert f"AP50 {expected:.1f}" in user.window.train.header.status.text()

    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    user.window.commands.save_model.trigger()
    user.wait_until_idle()
    assert evaluate(load_model(tmp_path / "fish.hdpm"), dataset)["fish"].ap50 == expected


def test_nested_groups_have_titles_that_tell_them_apart():
    titles = {
        "root": "All examples",
        "root.head": "Head",
        "root.tail": "Tail",
        "root.head.1": "Head › group 1",
        "root.head.2": "Head › group 2",
        "root.tail.1": "Tail › group 1",
        "root.head.2.1": "Head › group 3",
        "root.head.2.1.1": "Head › group 4",
        "root.head.2.1.1.tail": "Head › group 4 › tail",
    }
    tree = Tree("fish", (), {each: Node(each, (), True) for each in titles})
    assert {each: tree.title(each) for each in titles} == titles
    assert tree.short_title("root.head.2.1.1") == "Group 4"


def test_a_card_says_why_it_has_no_figure(trained):
    tree = trained.trees["fish"]
    root = tree.nodes[ROOT_ID]
    stale = Card.of(replace(root, fit=replace(root.fit, stale=True)), tree, None, Survey())
    assert (stale.status, stale.brief_status) == ("Not trained", "not trained")
    assert Card.of(Node("root.head", root.members, False), tree, None, Survey()).status == "Too few to train"


@pytest.mark.parametrize("held_out", [True, False])
def test_ap_is_shown_only_if_images_were_held_out(user, trained, held_out):
    user.open(trained.folder)
    page, tree = user.window.train, trained.trees["fish"]
    if not held_out:
        user.workspace.training.show(replace(trained, trees={"fish": replace(tree, validation_images=())}))
    card = page.tree_view.cards[ROOT_ID]
    for text in (card.status, card.brief_status, page.node_panel.meaning.text()):
        assert ("AP" in text) == held_out
    assert bool(page.curves.precision.lines) == held_out


@pytest.mark.usefixtures("brief_box_head")
def test_a_notice_gives_way_once_a_node_is_done_and_can_be_read_later(
    user, reef, monkeypatch, pause_after_root
):
    train, page = tasks.train, user.window.train

    def remarking_train(dataset, class_names, out, settings, monitor, **options):
        monitor.report(Notice("Warming up."))
        return train(dataset, class_names, out, settings, monitor, **options)

    monkeypatch.setattr(tasks, "train", remarking_train)
    begin_training(user, reef)
    user.wait_for(lambda: "Warming up." in page.notes.text())
    user.wait_for(lambda: user.workspace.training.model)
    assert "Warming up." not in page.notes.text()
    user.click(page.all_notes)
    assert "Warming up." in user.window.messages.texts()[-1]


@pytest.mark.usefixtures("brief_box_head")
def test_the_bar_shows_the_whole_run_and_images_can_wait_for_the_model(user, reef, pause_after_root):
    begin_training(user, reef)
    user.go_to("Detect")
    assert user.workspace.training.model is None
    user.click(user.window.detect.test_images)
    user.wait_for(lambda: user.workspace.detecting.predictions)
    assert user.window.train.header.bar.value() == round(100 * user.workspace.training.live.done) > 0


@pytest.mark.usefixtures("brief_box_head")
def test_a_moved_dataset_keeps_its_runs_and_a_copy_has_its_own(start, reef, tmp_path, pause_after_root):
    user = start()
    begin_training(user, reef)
    user.wait_for(lambda: user.workspace.training.model)
    user.click(user.window.train.header.stop)
    user.wait_until_idle()
    run = user.workspace.training.folder
    user.open(shutil.copytree(reef, tmp_path / "copy"))
    assert user.workspace.runs() == [tmp_path / "copy" / run.relative_to(reef)]
    user.quit()

    moved, later = reef.rename(tmp_path / "lagoon"), start()
    run = moved / run.relative_to(reef)
    for path in (moved, run):
        later.open(path)
        later.go_to("Train")
        assert (later.workspace.dataset.root, later.workspace.training.folder) == (moved, run)
        picture = later.window.train.node_panel.examples.describe(0).picture
        later.wait_for(lambda picture=picture: later.workspace.pictures.get(picture))
        assert picture.path.is_relative_to(moved) and not later.workspace.pictures.get(picture).isNull()
    later.click(later.window.train.header.resume)
    later.wait_until_idle()
    assert later.workspace.training.finished
