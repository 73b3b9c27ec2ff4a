import json
from dataclasses import dataclass

import pytest

from hdpm_app.cli import run
from tests.data.making import CAT, add, write


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def assert_mistake(self, *words):
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self.err
        for word in words:
            assert str(word) in self.err


@pytest.fixture
def hdpm(capsys):
    def hdpm(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return hdpm


@pytest.fixture
def pets(tmp_path):
    """Too small to train on."""
    root = tmp_path / "pets"
    add(root, "a", CAT, ("cat", 2, 2, 9, 9, "<difficult>1</difficult>"), ("dog", 5, 5, 5, 5))
    add(root, "b")
    write(root / "train.txt", "a\n")
    write(root / "test.txt", "b\n")
    return root
