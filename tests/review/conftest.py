import pytest

from hdpm_core.data.opening import open_dataset
from hdpm_core.review.gathering import gather_evidence
from hdpm_core.training.runs import train
from tests.review.shapes import SETTINGS, draw_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return open_dataset(draw_shapes(tmp_path_factory.mktemp("shapes")))


@pytest.fixture(scope="session")
def run(shapes, tmp_path_factory):
    return train(shapes, ["ring", "cross"], tmp_path_factory.mktemp("run"), SETTINGS)


@pytest.fixture(scope="session")
def evidence(run, shapes):
    return gather_evidence(run, shapes)
