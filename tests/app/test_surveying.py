"""The tree over unlabelled photos: a leaf's look-alikes, and new branches for what it has never seen."""

import shutil

import pytest

import hdpm_core as hdpm
from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_core.data.boxes import iou
from hdpm_core.model.tree import NEW_ID, ROOT_ID
from hdpm_core.two_stage.recipe import Schedule

RACCOONS, CATS = 8, 4


@pytest.fixture(scope="module")
def raccoon_run(shared, downloaded_weights, tmp_path_factory):
    """Trained on seven photos, beside unlabelled ones. With each unlabelled raccoon's true box."""
    root, truth = tmp_path_factory.mktemp("raccoons"), {}
    source = hdpm.open_dataset(shared / "data/raccoon")
    single = [image for image in source.training_images() if len(image.labels) == 1]
    voc = hdpm.open_dataset(shared / "data/voc-mini").training_images()
    cats = [image for image in voc if [label.class_name for label in image.labels] == ["cat"]][:CATS]
    for split in ("train", "test"):
        (root / split).mkdir()
    for number, image in enumerate([*single[: 9 + RACCOONS], *cats]):
        kind = "cat" if image in cats else "raccoon"
        copy = shutil.copy(
            image.path, root / ("test" if number in (7, 8) else "train") / f"{kind}{number}.jpg"
        )
        if number < 8:
            x0, y0, x1, y1 = image.labels[0].box.to_voc()
            corners = f"<xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
            text = f"<annotation><object><name>raccoon</name><bndbox>{corners}</bndbox></object></annotation>"
            copy.with_suffix(".xml").write_text(text)
        truth[copy.name] = image.labels[0].box
    settings = hdpm.Settings("quick", unlabelled=False, schedule=Schedule(step_scale=0.3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDPM_DATA_DIR", str(downloaded_weights.parents[1]))
        return hdpm.train(
            hdpm.open_dataset(root), None, tmp_path_factory.mktemp("run") / "run", settings
        ), truth


@pytest.fixture
def page(weights, user, raccoon_run):
    user.open(raccoon_run[0].folder)
    user.go_to("Train")
    user.wait_until_idle()
    yield user.window.train
    user.workspace.editing.discard()


def files(finds):
    return [find.image.path.name for find in finds]


def test_look_alikes_are_accepted_as_a_group_and_come_back_with_undo(user, page, raccoon_run):
    surveying, panel, editing = user.workspace.surveying, page.node_panel.look_alikes, user.workspace.editing
    alike = surveying.survey.within("raccoon", ROOT_ID)
    assert surveying.survey.searched == RACCOONS + CATS  # and not the unlabelled test image
    assert len(alike) >= RACCOONS / 2 and all(name.startswith("raccoon") for name in files(alike))
    assert sum(iou(e.detection.box, raccoon_run[1][e.image.path.name]) > 0.5 for e in alike) >= RACCOONS / 2
    assert page.tree_view.cards[ROOT_ID].look_alikes == len(alike) and not editing.done

    user.open_tab(page.node_panel.tabs, f"Look-alikes ({len(alike)})")
    user.click(panel.all)
    user.press("Space")
    assert editing.dataset.class_counts() == {"raccoon": 8 + len(alike)}
    assert not any(editing.dataset.image(e.image.name).is_complete_for("raccoon") for e in alike)
    assert not page.tree_view.cards[ROOT_ID].look_alikes and not panel.isVisible()
    editing.undo()
    assert panel.grid.count() == len(alike)


def test_cats_grow_a_new_branch_which_becomes_a_class(user, page, monkeypatch):
    view, panel, survey = page.tree_view, page.node_panel.look_alikes, user.workspace.surveying.survey
    branch = survey.branches[0]
    assert all(name.startswith("cat") for name in files(branch.finds))
    assert len({e for e in files(survey.within("raccoon", NEW_ID)) if e.startswith("cat")}) >= CATS - 1
    user.click_card(view, branch.node_id)
    user.click(panel.all)
    monkeypatch.setattr(dialogs, "ask_class", lambda *_: "cat")
    user.press("C")
    assert user.workspace.dataset.class_counts()["cat"] == len(branch.finds)
    assert branch.node_id not in view.cards


def test_dismissed_branches_do_not_come_back_with_the_next_search(user, page):
    surveying, panel = user.workspace.surveying, page.node_panel.look_alikes
    dismissed = {(e.image.name, e.detection.box) for e in surveying.survey.within("raccoon", NEW_ID)}
    page.tree_view.choose(NEW_ID)
    user.click(panel.all)
    user.press("N")
    assert NEW_ID not in page.tree_view.cards and not page.survey_bar.label_new.isVisible()
    user.click(page.survey_bar.search)
    user.wait_until_idle()
    user.workspace.editing.undo()
    assert not dismissed & {
        (e.image.name, e.detection.box) for e in surveying.survey.within("raccoon", NEW_ID)
    }


def test_the_photos_with_new_looks_open_one_after_another(user, page):
    wanted = user.workspace.surveying.survey.to_label(12)
    assert NEW_ID in page.tree_view.cards and str(len(wanted)) in page.survey_bar.label_new.text()
    user.click(page.survey_bar.label_new)
    dataset_page = user.window.dataset
    assert user.window.page == Page.DATASET and not user.workspace.editing.done
    assert dataset_page.editor.image_name == wanted[0].image.name
    assert wanted[0].proposal in dataset_page.proposing.of(wanted[0].image.name)
    assert dataset_page._following(2, [wanted[0].image.name]) == [e.image.name for e in wanted[1:3]]


def test_a_damaged_photo_is_named_and_the_rest_are_searched(user, page):
    surveying = user.workspace.surveying
    first, *others = surveying.survey.within("raccoon", ROOT_ID)
    content = first.image.path.read_bytes()
    try:
        first.image.path.write_bytes(b"no picture")
        surveying.search()
        user.wait_until_idle()
    finally:
        first.image.path.write_bytes(content)
    assert first.image.path.name in user.window.messages.texts()[-1]
    assert set(files(surveying.survey.within("raccoon", ROOT_ID))) >= set(files(others))
