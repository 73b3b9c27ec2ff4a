import pytest

from hdpm_core.data.opening import open_dataset
from hdpm_core.runs.training import train
from tests.runs.small import SETTINGS, copy_part


@pytest.fixture(scope="session")
def small(demo, tmp_path_factory):
    return open_dataset(copy_part(demo, tmp_path_factory.mktemp("small")))


@pytest.fixture(scope="session")
def unbroken(small, tmp_path_factory):
    """A run that nothing disturbed. Tests must not change it."""
    run = train(small, ["fish"], tmp_path_factory.mktemp("unbroken"), SETTINGS)
    assert sum(node.fit is not None for node in run.trees["fish"].nodes.values()) >= 3
    return run


@pytest.fixture
def own_copy(demo, tmp_path):
    """The small dataset's folder, free to be changed."""
    return copy_part(demo, tmp_path / "reef")
