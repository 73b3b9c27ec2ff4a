import pytest

from hdpm_core.classic.hierarchy import fitting
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.data.opening import open_dataset
from hdpm_core.review.gathering import gather_evidence
from hdpm_core.runs.training import train
from tests.review.shapes import SETTINGS, draw_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return open_dataset(draw_shapes(tmp_path_factory.mktemp("shapes")))


@pytest.fixture(scope="session")
def run(shapes, tmp_path_factory):
    return train(shapes, ["ring", "cross"], tmp_path_factory.mktemp("run"), SETTINGS)


@pytest.fixture
def trained_on(monkeypatch):
    """For each DPM that the test trains, the names of the images that gave it positives or negatives."""
    lists, names, gather, train = [], {}, TrainingSet.gather, fitting.train_with_box_head

    def spied_gather(*arguments, **options):
        data = gather(*arguments, **options)
        names.update({image.scene: image.record.name for image in data.images})
        return data

    def spied_train(job, *rest):
        lists.append({names[scene] for scene in (*job.negative_scenes, *(p.scene for p in job.positives))})
        return train(job, *rest)

    monkeypatch.setattr(TrainingSet, "gather", spied_gather)
    monkeypatch.setattr(fitting, "train_with_box_head", spied_train)
    return lists


@pytest.fixture(scope="session")
def evidence(run, shapes):
    return gather_evidence(run, shapes)
