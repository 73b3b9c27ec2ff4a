"""Mishaps, as the user meets them in the window."""

import errno

import pytest

from hdpm_core.base.files import data_folder
from hdpm_core.data.boxes import Box
from hdpm_core.data.opening import open_dataset
from tests.app.user import PETS
from tests.data.editing import fail_writes_under
from tests.data.making import contents

FIRST, SECOND = (box for _, box in PETS["a"])


def delete_a_box(user):
    user.wait_for(lambda: user.window.dataset.editor.canvas.ready)
    user.press("Tab", "Del")


def save(user):
    user.press("Ctrl+S")
    user.wait_until_idle()


@pytest.fixture
def originals(user, pets):
    """The files, of which the user has since deleted the first box in "a"."""
    user.open(pets)
    delete_a_box(user)
    assert user.boxes("a") == [SECOND]
    return contents(pets)


def test_restore_the_originals_after_two_saves_on_another_day(start, user, pets, originals):
    save(user)
    delete_a_box(user)
    save(user)
    user.quit()

    user = start()
    user.open(pets)
    user.choose_in_menu(user.window.commands.restore)
    dialog = user.window.commands.restore_dialog
    user.wait_for(dialog.isVisible)
    assert dialog.versions.count() == 2
    user.click_row(dialog.versions, 0)
    user.click(dialog.restore)
    user.wait_until_idle()
    assert (contents(pets), user.boxes("a")) == (originals, [FIRST, SECOND])


def test_discard_the_unsaved_edits_of_another_day_and_undo_that(start, user, pets, originals):
    user.quit()
    user = start()
    user.open(pets)
    user.choose_in_menu(user.window.commands.discard_edits)
    assert user.boxes("a") == [FIRST, SECOND] and open_dataset(pets).edited_images == ()
    user.choose_in_menu(user.window.commands.undo)
    assert user.boxes("a") == [SECOND]


def test_save_over_a_file_that_another_program_has_changed(user, pets, originals):
    file = pets / "a.xml"
    file.write_text(theirs := file.read_text().replace("<xmax>280", "<xmax>290"))
    save(user)
    assert "a.xml was changed by another program" in user.read_error() and file.read_text() == theirs
    assert [label.box for label in user.window.dataset.editor.canvas.labels] == [Box(180, 110, 290, 200)]
    save(user)
    assert file.read_text().count("<object>") == 1 and "<xmax>290" in file.read_text()


@pytest.mark.parametrize(("code", "cause"), [(errno.ENOSPC, "No space"), (errno.EROFS, "Read-only")])
def test_save_again_once_the_folder_can_be_written(user, pets, originals, code, cause, monkeypatch):
    with monkeypatch.context() as patch:
        fail_writes_under(pets, code, patch)
        save(user)
    error = user.read_error()
    assert "a.xml" in error and cause in error and "edits are kept" in error and contents(pets) == originals
    save(user)
    assert (pets / "a.xml").read_text().count("<object>") == 1


def test_undo_on_a_full_disk_is_refused_and_works_later(user, originals, monkeypatch):
    delete_a_box(user)
    with monkeypatch.context() as patch:
        fail_writes_under(user.workspace.dataset.root / ".hdpm" / "edits", errno.ENOSPC, patch)
        user.press("Ctrl+Z")
    assert "No space" in user.read_error() and user.boxes("a") == []
    user.press("Ctrl+Z", "Ctrl+Z")
    assert user.boxes("a") == [FIRST, SECOND]


def test_a_second_window_is_told_and_overwrites_nothing(start, user, pets, originals):
    second = start()
    second.open(pets)
    assert "open in another window" in second.window.messages.texts()[0]
    second.wait_for(lambda: second.window.dataset.editor.canvas.ready)
    second.press("Tab", "Right")
    second.quit()
    moved = [Box(181, 110, 281, 200)]

    user.choose_in_menu(user.window.commands.undo)
    assert "edited in another window" in user.read_error()
    assert user.boxes("a") == [label.box for label in open_dataset(pets).image("a").labels] == moved


def test_a_damaged_edit_file_is_named_and_kept(user, pets, originals):
    (file,) = (pets / ".hdpm" / "edits").iterdir()
    file.write_text("{")
    delete_a_box(user)
    assert f"{file.name} is damaged" in user.read_error() and file.read_text() == "{"
    file.unlink()
    user.open(pets)
    assert user.boxes("a") == [FIRST, SECOND]


def test_closing_leaves_no_lock_behind(start, pets):
    user = start()
    user.open(pets)
    assert user.window.windowTitle() == "pets – HDPM" and list(data_folder().glob("*.lock"))
    user.quit()
    assert not list(data_folder().glob("*.lock"))
