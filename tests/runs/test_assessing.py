"""The close look at a model, and the report that shows it."""

import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from hdpm_app.state.tracing import relocated
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.model import NodeModel
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.assessment import Evaluator
from hdpm_core.evaluation.scoring import evaluate, mean_aps
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.model import DetectOptions
from hdpm_core.report import size_limit
from hdpm_core.report.page import write_report
from hdpm_core.runs.run_folder import load_run
from tests.review.shapes import cross, ring

RELEASED = Path(__file__).parents[1] / "released"
VERSION_1 = Path(__file__).parent / "version-1"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def few(demo):
    dataset = open_dataset(demo.folder)
    return replace(dataset, images=(*dataset.split("test")[:10], *dataset.split("train")[:3]))


@pytest.mark.parametrize("vote", [None, Calibration(7, 3)])
def test_each_step_has_the_ap_of_a_model_of_those_nodes(unbroken, few, vote):
    fits = {node.id: node.fit for node in unbroken.trees["fish"].nodes.values() if node.fit}
    nodes = tuple(NodeModel(name, fit.dpm, fit.calibration) for name, fit in fits.items())[:3]
    entry = replace(unbroken.model.classes[0], vote_calibration=vote)
    models = [replace(unbroken.model, classes=(replace(entry, nodes=nodes[:count]),)) for count in (1, 2, 3)]
    evaluation = Evaluator(models[-1], unbroken.trees).assess(few, "test", Monitor())
    found = evaluation.classes["fish"]
    aps = [evaluate(model, few)["fish"].ap for model in models]
    assert [step.curve.ap for step in found.steps] == pytest.approx(aps)
    assert found.gain.points == pytest.approx(aps[-1] - aps[0]) and not evaluation.flattering


def test_training_images_are_known_in_a_copy_that_calls_them_test(unbroken, few):
    leaked = [replace(i, name=f"new-{i.name}", split="test") for i in few.split("train") if i.labels]
    found = Evaluator(unbroken.model, unbroken.trees).assess(
        replace(few, images=tuple(leaked)), "test", Monitor()
    )
    assert found.trained_on == len(leaked) > 0 and found.flattering


def test_the_report_needs_no_other_file_and_names_no_folder(unbroken, few, tmp_path):
    run = replace(unbroken, folder=shutil.copytree(unbroken.folder, tmp_path / "run"))
    write_report(run, few, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert page.tags.count("img") > 12 and "polyline" in page.tags
    assert all(link.startswith(("#", "data:image/jpeg")) for link in page.links)
    assert all(heading in page.text for heading in ("Advice", "Tree", "Outliers", "False negatives"))
    assert str(tmp_path.parent) not in (tmp_path / "report.html").read_text("utf-8")


def test_the_report_lists_the_review_queue_and_counts_near_copies(weights, tmp_path):
    toys = open_dataset(RELEASED / "toys")
    images = (replace(i, group="clip" if i.name in ("05", "28") else i.name) for i in toys.images)
    run = load_run(shutil.copytree(RELEASED / "run", tmp_path / "run"))  # its review is migrated in place
    write_report(run, replace(toys, images=tuple(images)), tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert re.search(r"The review queue holds [5-7],", text) and "It is labelled “cross”" in text
    assert text.count("1 of 4 test images has a near-copy in training") == 1


def test_a_report_without_the_images_keeps_names_as_text(tmp_path):
    run, name = load_run(VERSION_1), "<script>alert(1)</script> & co"
    write_report(replace(run, trees={name: run.trees["fish"]}), None, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert name in page.text and "script" not in page.tags and "no image" in page.text


@pytest.mark.parametrize(("limit", "sections"), [(40_000, 2), (6_500, 1)])
def test_a_report_over_its_limit_loses_pictures_first_and_keeps_the_figures(
    weights, tmp_path, monkeypatch, limit, sections
):
    monkeypatch.setattr(size_limit, "MOST_BYTES", limit)
    monkeypatch.setattr(size_limit, "pictures_in_a_row", lambda *_: 12)
    toys = open_dataset(RELEASED / "toys")
    run = load_run(shutil.copytree(RELEASED / "run", tmp_path / "run"))
    write_report(relocated(run, toys), toys, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert 0.5 * limit < (tmp_path / "report.html").stat().st_size <= limit
    assert page.tags.count("section") == sections and "left out" in page.text and "mAP50:95" in page.text


def test_most_training_boxes_are_placed_in_their_own_sub_category(unbroken, small):
    few = replace(small, images=small.split("train")[:10])
    evaluator, tree = Evaluator(unbroken.model, unbroken.trees), unbroken.trees["fish"]
    leaves = evaluator.leaves.place(evaluator.assess(few, "train", Monitor()).outcomes, Monitor())
    numbers = {(sample.path, sample.box): number for number, sample in enumerate(tree.samples)}
    by_title = {tree.title(node.id): node for node in tree.nodes.values() if not tree.children(node.id)}
    right = [numbers[path, box] in by_title[title].members for (_, path, box), title in leaves.items()]
    assert len(set(leaves.values())) > 1 and sum(right) > 0.7 * len(right)


def test_the_default_model_is_assessed_as_it_is_evaluated_and_tells_looks_apart(two_stage, weights):
    model, dataset = two_stage.run.model, two_stage.dataset
    evaluation = Evaluator(model, two_stage.run.trees).assess(dataset, "test", Monitor())
    assert evaluation.mean_aps == mean_aps(evaluate(model, dataset))
    looks = [
        model.embed(dataset.image(n).read(), np.array([ring(n), cross(n)]), DetectOptions())
        for n in ("25", "26")
    ]
    assert (looks[0] @ looks[1].T).argmax(axis=1).tolist() == [0, 1]
