"""The commands that make or use a model, on one tiny run."""

import csv
import json
import os
import shutil
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hdpm_app.cli import demo, run, training_output
from hdpm_core.base.monitor import Monitor, check_stop
from hdpm_core.classic.model import SlidingWindowModel
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.demo import dataset as demo_dataset
from hdpm_core.model.events import NodeDone
from hdpm_core.model.model_file import save_model
from hdpm_core.model.settings import Settings
from hdpm_core.ops.boxes import box_iou
from hdpm_core.runs.project_runs import copy_run_in
from hdpm_core.runs.run_folder import load_run
from tests.data.editing import change_first
from tests.data.making import annotation_xml, contents, noise, write

SIZE = (192, 128)
STRAY_RING = (50, 81, 97, 128)  # a wrong box, on the background of picture 0
SMALL = ("--features", "hog", "--preset", "quick", "--max-depth", "1")


def corners(number):
    """The VOC boxes of the ring and the cross in a picture."""
    x, y = 8 + number % 5 * 3, 10 + number % 7 * 6
    return (x + 1, y + 1, x + 64, y + 64), (x + 97, y + 1, x + 160, y + 64)


def iou(first, second):
    return box_iou(np.array([Box.from_voc(*first)]), np.array([Box.from_voc(*second)]))[0, 0]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    for number in range(20):
        ring, cross = corners(number)
        image = noise(number, SIZE).point(lambda value: 100 + value // 8)
        pen = ImageDraw.Draw(image)
        pen.ellipse(ring, outline="white", width=8)
        pen.line(cross, "black", 8)
        pen.line((cross[0], cross[3], cross[2], cross[1]), "black", 8)
        folder = root / ("train" if number < 16 else "test")
        objects = [("ring", *ring), ("cross", *cross), *([("ring", *STRAY_RING)] if number == 0 else [])]
        write(folder / f"{number}.xml", annotation_xml(*objects, size=SIZE))
        image.save(folder / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "run"
    assert run(["train", str(shapes), "--class", "ring", "cross", "--out", str(out), *SMALL]) == 0
    return out


@pytest.mark.parametrize(
    "words", ["DATA --class ring cross", "DATA --class RING --class cross", "--class ring cross DATA"]
)
def test_train_takes_classes_either_way_and_prints_each_tree(hdpm, shapes, trained, words):
    result = hdpm(
        "train", *(shapes if word == "DATA" else word for word in words.split()), "--out", trained, *SMALL
    )
    assert result.status == 0 and result.err.count("have a near-copy in training") == 1
    trees = load_run(trained).trees
    assert list(trees) == ["ring", "cross"]
    for name, tree in trees.items():
        assert f"Validation AP of {name}: {tree.selection.validation_aps[-1]:.1f}" in result.out


def test_train_keeps_a_run_of_other_settings(hdpm, shapes, trained):
    before = contents(trained)
    hdpm("train", shapes, "--class", "ring", "--out", trained, *SMALL).assert_mistake(trained, "--overwrite")
    assert contents(trained) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signal")
@pytest.mark.usefixtures("brief_box_head")
def test_ctrl_c_keeps_the_finished_nodes_and_the_same_command_resumes(hdpm, shapes, tmp_path, monkeypatch):
    dataset = shutil.copytree(shapes, tmp_path / "shapes")
    command = ("train", dataset, "--class", "ring", "cross", *SMALL)

    report = Monitor.report

    def interrupt_once_a_node_is_done(monitor, event):
        report(monitor, event)
        if isinstance(event, NodeDone) and not monitor.stop.is_set():
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "report", interrupt_once_a_node_is_done)
        stopped = hdpm(*command)
    assert (stopped.status, stopped.out, "same command to resume" in stopped.err) == (130, "", True)
    (folder,) = (dataset / ".hdpm" / "runs").iterdir()
    kept = load_run(folder)
    assert (kept.finished, kept.trees["ring"].nodes["root"].fit is not None) == (False, True)

    assert hdpm("runs", dataset, "--json").json[0]["map50"] is None

    assert hdpm(*command).status == 0
    (listed,) = hdpm("runs", dataset, "--json").json
    figures = hdpm("evaluate", folder, dataset, "--json").json
    assert (listed["path"], listed["name"], listed["finished"]) == (str(folder), "Run 1", True)
    assert (listed["map50"], listed["map"]) == (figures["map50"], figures["map"])

    assert (
        hdpm("train", shapes, "--class", "cross", "--out", tmp_path / "run", *SMALL, "--overwrite").status
        == 0
    )
    assert list(load_run(tmp_path / "run").trees) == ["cross"]


def test_the_earlier_run_s_choices_hold_unless_others_are_given(hdpm, shapes, trained, tmp_path, monkeypatch):
    asked, earlier = [], load_run(trained).settings.choices
    monkeypatch.setattr(training_output, "train_and_show", lambda *given, **_: asked.append(given[3].choices))
    hdpm("train", shapes, "--out", tmp_path / "again", "--start-from", trained, "--no-ablation")
    assert asked == [earlier | {"ablation": False}] and earlier["max_depth"]


def test_train_starts_from_an_earlier_run(hdpm, shapes, trained, tmp_path):
    command = ("train", shapes, "--class", "ring", "--out", tmp_path / "again", *SMALL, "--start-from")
    hdpm(*command, tmp_path / "nowhere").assert_mistake("nowhere")
    result = hdpm(*command, trained)
    assert result.status == 0 and f"Starting from the tree in {trained}" in result.err
    assert load_run(tmp_path / "again").finished


@pytest.mark.usefixtures("brief_box_head")
def test_tree_lists_every_box_and_no_ablation_keeps_them_all(hdpm, shapes, trained, tmp_path):
    trees = hdpm("tree", trained, "--json").json
    (root,) = trees["ring"]
    assert (list(trees), root["id"], root["parent"], root["selected"]) == (
        ["ring", "cross"],
        "root",
        None,
        True,
    )
    boxes = {(str(number), corners(number)[0]) for number in range(16)} | {("0", STRAY_RING)}
    assert {(member["image"], tuple(member["box"])) for member in root["members"]} == boxes
    assert any(member["ablated"] for member in root["members"])
    assert "Validation AP of cross" in hdpm("tree", trained).out
    hdpm("tree", shapes).assert_mistake("not a run folder")

    assert hdpm("train", shapes, "--class", "ring", "--out", tmp_path, *SMALL, "--no-ablation").status == 0
    assert not any(
        member["ablated"] for member in hdpm("tree", tmp_path, "--json").json["ring"][0]["members"]
    )


def test_evaluate_gives_ap_in_percent(hdpm, shapes, trained):
    figures = hdpm("evaluate", trained, shapes, "--json").json
    ring, cross = figures["classes"]["ring"], figures["classes"]["cross"]
    assert [ring["ap"], ring["ap11"], cross["ap"], cross["ap11"], figures["map50"]] == pytest.approx(
        [100] * 5
    )
    assert 30 < figures["map"] == pytest.approx((ring["ap50_95"] + cross["ap50_95"]) / 2)
    lines = hdpm("evaluate", trained, shapes, "--root-only").out.splitlines()
    assert lines[1].split()[:3] == ["ring", "100.0", "100.0"] and "mAP50 is 100.0" in lines[-1]
    hdpm("evaluate", trained, shapes, "--split", "val").assert_mistake("'val'")


def test_evaluate_sets_a_threshold_and_keeps_it_only_when_told(hdpm, shapes, trained, tmp_path):
    model = shutil.copy(trained / "model.hdpm", tmp_path / "shapes.hdpm")

    def ring(*options):
        figures = hdpm("evaluate", model, shapes, "--json", *options).json["classes"]["ring"]
        return figures["threshold"], figures["precision"], figures["recall"]

    own = ring()
    assert ring("--threshold", "Ring=1") == (1, None, 0) and ring() == own != (1, None, 0)
    assert ring("--threshold", "ring=1", "--save-thresholds") == ring() == (1, None, 0)
    assert ring("--threshold", "ring=trained") == own
    for choice, words in (("ring", "CLASS=VALUE"), ("ring=40%", "a number"), ("cat=0.5", "no class 'cat'")):
        hdpm("evaluate", model, shapes, "--threshold", choice).assert_mistake(words)
    hdpm("evaluate", model, shapes, "--learning-curve").assert_mistake("needs a run folder")


def test_evaluate_advises_when_asked(hdpm, shapes, trained):
    figures = hdpm("evaluate", trained, shapes, "--advice", "--json").json
    ring = figures["classes"]["ring"]
    assert (
        ring["grade"] == "too few to tell"
        and ring["advice"][0] in hdpm("evaluate", trained, shapes, "--advice").out
    )
    assert (
        sum(group["boxes"] for group in ring["recall_by_size"])
        == sum(figures["confusion"][0])
        == ring["boxes"]
    )


def test_detect_finds_the_objects_and_names_images_as_given(hdpm, shapes, trained, monkeypatch):
    monkeypatch.chdir(shapes)
    rows = hdpm("detect", trained, "./test/17.png", "--json", "--min-score", 0.01).json
    for name, box in zip(("ring", "cross"), corners(17), strict=True):
        best = next(row for row in rows if row["class"] == name)
        assert (best["image"], iou(best["box"], box) > 0.7, 0 < best["score"] <= 1) == (
            "./test/17.png",
            True,
            True,
        )
    hdpm("detect", trained, "test", "--min-score", 50).assert_mistake("probability")


def test_a_dataset_s_folder_stands_for_its_run(hdpm, shapes, trained, tmp_path):
    project, photo = shutil.copytree(shapes, tmp_path / "project"), shapes / "test/17.png"
    (project / ".hdpm").mkdir(exist_ok=True)
    hdpm("detect", project, photo).assert_mistake("holds no model.hdpm")
    copy_run_in(trained, project)
    for command in ("detect", "count"):
        assert (
            hdpm(command, project, photo, "--json").json == hdpm(command, trained, photo, "--json").json != []
        )


def test_one_broken_image_does_not_stop_the_rest(hdpm, shapes, trained, tmp_path):
    broken = write(tmp_path / "broken.jpg", "not a picture")
    result = hdpm("detect", trained, broken, shapes / "test", "--json", "--min-score", 0.01)
    assert {row["image"] for row in result.json} == {str(file) for file in shapes.glob("test/*.png")}
    assert (result.status, str(broken) in result.err.splitlines()[-1]) == (2, True)


@pytest.mark.parametrize(("kind", "flags"), [("regressed", ()), ("window", ("--no-box-regression",))])
def test_detect_prints_voc_boxes_and_margins_for_a_released_model(hdpm, shared, kind, flags):
    with (shared / "reference" / "detections.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if row["boxes"] == kind]
    expected = max(rows, key=lambda row: float(row["score"]))
    model = shared / "reference" / "models" / f"{expected['class']}_final.mat"
    image = shared / "data" / "voc-mini" / "JPEGImages" / f"{expected['image']}.jpg"
    best = hdpm("detect", model, image, "--exact", "--json", *flags).json[0]
    assert best["score"] == pytest.approx(float(expected["score"]), abs=0.01)
    assert best["box"] == pytest.approx(
        [float(expected[tag]) for tag in ("xmin", "ymin", "xmax", "ymax")], abs=0.6
    )


@pytest.mark.usefixtures("brief_box_head")
def test_review_puts_the_wrong_box_first(hdpm, trained):
    rows = hdpm("review", trained, "--json").json
    suspicions = [row["suspicion"] for row in rows]
    assert suspicions == sorted(suspicions, reverse=True)
    assert set(rows[0]) == {"image", "class", "kind", "box", "suspicion"}
    assert (rows[0]["image"], rows[0]["class"], tuple(rows[0]["box"])) == ("0", "ring", STRAY_RING)
    assert len(hdpm("review", trained).out.splitlines()) == 1 + len(rows)


@pytest.mark.usefixtures("brief_box_head")
def test_with_no_window_the_demo_writes_its_pictures_and_can_run_twice(
    hdpm, hub, shapes, tmp_path, monkeypatch
):
    tiny = demo_dataset.Demo(shapes, "ring", {}, {}, tuple(sorted(shapes.glob("test/*.png"))))
    monkeypatch.setattr(demo_dataset, "draw_demo", lambda *_, **__: tiny)
    monkeypatch.setattr(demo, "Settings", partial(Settings.from_preset, "quick", max_depth=1))
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.chdir(tmp_path)
    notes = write(tmp_path / "hdpm-demo" / "notes.txt", "mine")
    hub.online = False
    first = hdpm("demo")
    hub.online = True
    second = hdpm("demo", "--headless")
    assert "the demo uses HOG" in first.err and hub.downloads == 0
    assert (first.status, second.status, second.out) == (0, 0, first.out)
    assert "Test AP of ring: " in first.out
    assert notes.read_text() == "mine"
    for name in ("tree.png", "outliers.png", "detections.png"):
        with Image.open(notes.with_name(name)) as picture:
            assert picture.entropy() > 1


def test_detect_exports_and_replaces_nothing_unasked(hdpm, shapes, trained, tmp_path):
    command = ("detect", trained, shapes / "test", "--to", "yolo", "--out", tmp_path / "out")
    found = hdpm(*command, "--json").json
    counts = hdpm("inspect", tmp_path / "out", "--json").json["classes"]
    assert counts == {name: sum(row["class"] == name for row in found) for name in ("ring", "cross")}
    before = contents(tmp_path)
    hdpm(*command, "--min-score", 0).assert_mistake(tmp_path / "out", "--overwrite")
    assert contents(tmp_path) == before
    assert hdpm(*command, "--min-score", 0, "--overwrite").status == 0 and contents(tmp_path) != before
    hdpm(*command[:5]).assert_mistake("--out")


def test_detect_zooms_for_smaller_objects(hdpm, shapes, trained, tmp_path):
    with Image.open(shapes / "test" / "16.png") as image:
        image.reduce(4).save(tmp_path / "far.png")

    def finds_the_ring(*options):
        found = hdpm("detect", trained, tmp_path / "far.png", "--json", "--min-score", 0, *options).json
        rings = [row["box"] for row in found if row["class"] == "ring"]
        return any(iou([4 * edge for edge in best], corners(16)[0]) > 0.5 for best in rings[:1])

    assert finds_the_ring("--zoom", 4) and not finds_the_ring()
    hdpm("detect", trained, tmp_path / "far.png", "--zoom", "nan").assert_mistake("--zoom")
    fixed = hdpm("detect", trained, tmp_path / "far.png", "--scale", "fit", "--zoom", 0.5)
    assert "far.png: Searched at the fit scale, zoomed ×0.5 (--scale fit --zoom 0.5)." in fixed.err


def test_evaluate_against_a_model_that_finds_nothing(hdpm, shapes, trained, tmp_path):
    model = load_run(trained).model
    ring = model.classes[0]
    blind = replace(model, classes=(replace(ring, name="RING", scale=replace(ring.scale, largest=0.1)),))
    save_model(blind, tmp_path / "blind.hdpm")
    options = "--split", "trainval", "--json"  # the test split has too few images for an interval
    classes = hdpm("evaluate", trained, shapes, "--against", tmp_path / "blind.hdpm", *options).json[
        "classes"
    ]
    against = classes["ring"]["against"]
    assert against["gain"] == pytest.approx(classes["ring"]["ap"] - against["ap"])
    assert 0 < against["low"] <= against["gain"] <= against["high"] and "against" not in classes["cross"]


def test_report_covers_each_class_and_keeps_an_earlier_file(hdpm, shapes, trained, tmp_path):
    out = tmp_path / "report.html"
    assert hdpm("report", trained, "--out", out).status == 0
    for name, figures in hdpm("evaluate", trained, shapes, "--json").json["classes"].items():
        section = out.read_text("utf-8").partition(f"<h2>{name}</h2>")[2].partition("</section>")[0]
        assert f"AP {figures['ap']:.1f}" in section
    hdpm("report", trained, "--out", out).assert_mistake(out, "--overwrite")


def changed_copy(trained, folder, change):
    shutil.copytree(trained, folder)
    header = json.loads((folder / "run.json").read_text())
    change(header)
    write(folder / "run.json", json.dumps(header))
    return folder


def test_the_same_command_takes_up_a_run_from_before_its_preset_changed(hdpm, shapes, trained, tmp_path):
    older = changed_copy(
        trained, tmp_path / "run", lambda run: run["settings"]["recipe"]["dpm"].update(box_head_rounds=0)
    )
    command = ("train", shapes, "--class", "ring", "cross", "--out", older, *SMALL)
    assert hdpm(*command).status == 0 and load_run(older).settings.recipe.dpm.box_head_rounds == 0
    hdpm(*command, "--seed", 1).assert_mistake("other settings")


@pytest.mark.usefixtures("brief_box_head")
def test_a_run_from_before_its_preset_changed_hands_its_old_recipe_to_no_new_run(
    hdpm, shapes, trained, tmp_path
):
    older = changed_copy(
        trained, tmp_path / "run", lambda run: run["settings"]["recipe"].update(fusion="max")
    )
    result = hdpm(
        "train", shapes, "--class", "ring", "--out", tmp_path / "again", *SMALL, "--start-from", older
    )
    assert result.status == 0 and "has other settings" in result.err
    assert load_run(tmp_path / "again").settings.recipe.fusion == "vote"


def test_the_model_of_an_unfinished_run_is_called_so(hdpm, shapes, trained, tmp_path):
    stopped = changed_copy(trained, tmp_path / "run", lambda run: run.update(finished_classes=1))
    for command in ("evaluate", "detect"):
        place = shapes if command == "evaluate" else shapes / "test" / "16.png"
        assert "unfinished" in hdpm(command, stopped, place).err
        assert "unfinished" not in hdpm(command, trained, place).err


def test_evaluate_says_when_the_model_trained_on_the_images(hdpm, shapes, trained):
    assert "trained on 16 of these images" in hdpm("evaluate", trained, shapes, "--split", "train").err
    assert "trained on" not in hdpm("evaluate", trained, shapes).err


def test_train_and_evaluate_name_the_images_with_excluded_boxes(hdpm, shapes, trained, tmp_path):
    editor = DatasetEditor.open(shapes)
    for name in ("3", "17"):
        change_first(editor, name, excluded=True)
    assert "excluded in 17." in hdpm("evaluate", trained, shapes).err
    shutil.copytree(trained, tmp_path / "run")  # which is refused, after the edits are named
    assert "excluded in 3." in hdpm("train", shapes, "--class", "ring", "--out", tmp_path / "run", *SMALL).err


def test_an_export_puts_no_copies_of_images_into_a_dataset(hdpm, shapes, trained):
    before = contents(shapes)
    for model, place in ((trained, shapes / "test"), (trained / "model.hdpm", shapes)):
        result = hdpm("detect", model, place, "--to", "voc", "--out", shapes / "found")
        result.assert_mistake(shapes / "found", "inside")
    assert contents(shapes) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signal")
def test_ctrl_c_stops_the_search_of_a_single_image(hdpm, shapes, trained, monkeypatch):
    def interrupted_search(*_, **__):
        signal.raise_signal(signal.SIGINT)
        check_stop()

    monkeypatch.setattr(SlidingWindowModel, "predict", interrupted_search)
    assert hdpm("detect", trained, shapes / "test" / "16.png").status == 130


def test_detect_writes_results_with_the_converted_dataset_s_ids(hdpm, shapes, trained, tmp_path):
    hdpm("convert", shapes, tmp_path / "coco", "--to", "coco")
    truth, out = tmp_path / "coco/annotations/instances_test.json", tmp_path / "results.json"
    command = ("detect", trained, shapes / "test", "--to", "coco-results", "--out", out)
    hdpm(*command).assert_mistake("--dataset")
    assert hdpm(*command, "--dataset", truth).status == 0
    scoring = COCOeval(coco := COCO(truth), coco.loadRes(str(out)), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    ours = hdpm("evaluate", trained, shapes, "--json").json
    assert 100 * scoring.stats[:2] == pytest.approx([ours["map"], ours["map50"]], abs=1)
