import json
import shutil
from pathlib import Path

import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.images import read_image
from hdpm_core.model.model_file import load_model, save_model
from hdpm_core.runs.run_folder import keep_thresholds, load_run

STORED = Path(__file__).parents[1] / "runs" / "version-1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED, tmp_path / "run")


def test_a_chosen_threshold_decides_what_is_detected_and_travels_with_the_model(run, tmp_path):
    photo, trained = read_image(run / "photo.jpg"), load_model(run)
    keep_thresholds(run, {"fish": 0.001})
    save_model(load_run(run).model, tmp_path / "copy.hdpm")
    chosen = load_model(tmp_path / "copy.hdpm")
    assert (chosen.thresholds, chosen.trained_thresholds) == ({"fish": 0.001}, trained.thresholds)
    assert chosen.detect(photo) == trained.detect(photo, min_score=0.001) != trained.detect(photo)
    keep_thresholds(run, {})
    assert load_model(run).thresholds == trained.thresholds


@pytest.mark.parametrize(
    ("thresholds", "words"),
    [({"fish": 40}, "from 0 to 1"), ({"fish": float("nan")}, "from 0 to 1"), ({"cat": 0.5}, "no class")],
)
def test_a_wrong_threshold_leaves_the_file_alone(run, thresholds, words):
    with pytest.raises(HdpmError, match=words):
        keep_thresholds(run, thresholds)
    assert (run / "model.hdpm").read_bytes() == (STORED / "model.hdpm").read_bytes()


@pytest.mark.parametrize("place", ["", "model.hdpm"])
def test_an_unfinished_run_is_refused_since_training_would_lose_them(run, place):
    header = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(header | {"finished_classes": 0}))
    with pytest.raises(HdpmError, match="unfinished"):
        keep_thresholds(run / place, {"fish": 0.3})
