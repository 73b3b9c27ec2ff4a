"""Edits that several tests make."""

import os
from dataclasses import replace
from pathlib import Path

from hdpm_core.base.files import long_path
from hdpm_core.data import project
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.data.editing.verdicts import Labelling, new_label_key

DOG = ("dog", 2, 2, 20, 20)
MOVED_CAT = ("cat", 13, 6, 40, 30)


def set_labels(editor, name, labels):
    editor.set_labellings({name: replace(Labelling.of(editor.dataset.image(name)), labels=tuple(labels))})


def set_complete(editor, name, class_name, complete=True):
    present = Labelling.of(editor.dataset.image(name))
    editor.set_labellings({name: present.completing(editor.spelt(class_name), complete)})


def change_first(editor, name="a", **changes):
    first, *rest = editor.dataset.image(name).labels
    set_labels(editor, name, [replace(first, **changes), *rest])


def move_cat(editor, name="a"):
    change_first(editor, name, box=Box.from_voc(*MOVED_CAT[1:]))


def draw(editor, name, class_name, *corners):
    label = Label(new_label_key(), class_name, Box.from_voc(*corners))
    set_labels(editor, name, [*editor.dataset.image(name).labels, label])


def fail_writes_under(folder, code, monkeypatch):
    """Permissions do not bind root, and a disk cannot be filled here, so the last step of a write fails."""
    rename = Path.replace

    def refuse(source, target):
        if target.is_relative_to(long_path(folder)):
            raise OSError(code, os.strerror(code))
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse)


def make_read_only(monkeypatch):
    """Every dataset. Real modes would also keep a test from moving and deleting its folders."""
    monkeypatch.setattr(project, "is_writable", lambda _: False)


def judge(editor, verdict, subject):
    present = Labelling.of(editor.dataset.image(subject.image))
    editor.set_labellings({subject.image: present.judged(verdict, subject)})
