import csv
import json
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image, ImageColor
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.staging import staged
from hdpm_core.data.boxes import Box
from hdpm_core.data.colours import class_colours
from hdpm_core.data.formats.converting import convert_dataset
from hdpm_core.data.images import read_image
from hdpm_core.data.opening import open_dataset
from hdpm_core.export.coco_ids import CocoIds
from hdpm_core.export.exporting import export_detections
from hdpm_core.export.forms import EXPORTS, Occupied
from hdpm_core.export.results import Results
from hdpm_core.model.inference import Photo, Prediction
from hdpm_core.ops.detections import Detection, Detections
from tests.data.making import add, contents, in_format, noise, write

SIZE = (120, 90)
ODD = "=a<b>&/ü; c"
CAT = Detection("cat", 0.9, Box(10.2, 30, 59.9, 80), "root.tail", (Box(10, 30, 20, 40), Box(20, 30, 30, 40)))
OTHER = Detection(ODD, 0.6, Box(70, 40, 120, 90), "root", ())
WEAK = Detection("cat", 0.1, Box(0, 0, 30, 30), "root", (Box(1, 2, 3, 4),))
THRESHOLDS = {"cat": 0.5, ODD: 0.6, "never seen": 0.5}
FORMS = [to for to in EXPORTS if to != "coco-results"]  # which needs a dataset


def predicted(photo, size, found):
    names = list(THRESHOLDS)
    rows = [
        Detections.of(
            d.box, [d.score], names.index(d.class_name), d.node_id, np.reshape(d.parts, (1, -1, 4)), names
        )
        for d in found
    ]
    return Prediction(photo, size, Detections.merge([Detections.empty(names), *rows]))


@pytest.fixture
def results(tmp_path):
    """Namesakes in two folders and in one, of which the last shows nothing."""
    predictions = []
    found = {"monday/my a.jpg": [CAT, OTHER, WEAK], "friday/my a.jpg": [OTHER], "friday/my a.png": []}
    for seed, (name, detections) in enumerate(found.items()):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        noise(seed, SIZE).save(path)
        predictions.append(predicted(Photo(path), SIZE, detections))
    return Results(predictions, THRESHOLDS, True)


def test_detections_with_any_number_of_parts_come_back_as_they_were(results):
    assert results.predictions[0].detections.to_list() == [CAT, OTHER, WEAK]


@pytest.mark.parametrize("to", ["voc", "coco", "yolo"])
def test_a_dataset_reads_back(results, tmp_path, to):
    export_detections(results, tmp_path / "out", to)
    dataset = open_dataset(tmp_path / "out")
    labels = {i.path.read_bytes(): [(each.class_name, each.box) for each in i.labels] for i in dataset.images}
    assert [labels[prediction.photo.path.read_bytes()] for prediction in results.predictions] == [
        [("cat", Box(10, 30, 60, 80)), (ODD, OTHER.box)],
        [(ODD, OTHER.box)],
        [],
    ]
    assert (dataset.format, dataset.problems, dataset.split_counts()) == (to, (), {"train": 3})
    assert {image.name for image in dataset.images} == {"monday_my a", "friday_my a", "friday_my a-2"}


@pytest.mark.parametrize("to", ["voc", "coco", "yolo"])
@pytest.mark.parametrize("upright", [True, False])
def test_boxes_stay_on_a_photo_that_was_taken_sideways(tmp_path, to, upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    noise(0, SIZE).save(tmp_path / "a.jpg", exif=exif)
    seen = read_image(tmp_path / "a.jpg", upright=upright)
    prediction = predicted(Photo(tmp_path / "a.jpg", upright), seen.shape[1::-1], [CAT])
    export_detections(Results([prediction], THRESHOLDS, True), tmp_path / "out", to)
    (image,) = open_dataset(tmp_path / "out").images
    assert np.array_equal(image.read(), seen) and image.labels[0].box == Box(10, 30, 60, 80)


def test_cocos_own_tools_read_the_scores(results, tmp_path):
    export_detections(results, tmp_path / "out", "coco")
    coco = COCO(tmp_path / "out" / "annotations" / "instances_train.json")
    found = coco.loadRes(coco.dataset["annotations"]).anns.values()
    named = [(coco.cats[each["category_id"]]["name"], each["score"]) for each in found]
    assert named == [("cat", 0.9), (ODD, 0.6), (ODD, 0.6)]


def test_tables_hold_voc_pixels_and_no_formula(results, tmp_path):
    export_detections(results, tmp_path / "out.csv", "csv")
    export_detections(results, tmp_path / "out.json", "json")
    text, first = (tmp_path / "out.csv").read_text("utf-8-sig"), str(results.predictions[0].photo.path)
    assert list(csv.reader(text.splitlines()))[1] == [
        first,
        "cat",
        "0.9",
        "11.2",
        "31.0",
        "59.9",
        "80.0",
        "Tail",
    ]
    assert f'"\'{ODD}"' in text
    rows = json.loads((tmp_path / "out.json").read_text())
    assert [(row["class"], row["box"]) for row in rows[:2]] == [
        ("cat", [11.2, 31, 59.9, 80]),
        (ODD, [71, 41, 120, 90]),
    ]


def test_the_devkit_gets_a_file_for_each_class(results, tmp_path):
    export_detections(results, tmp_path / "out", "devkit")
    texts = {file.stem.removeprefix("comp3_det_test_"): file.read_text() for file in tmp_path.glob("out/*")}
    assert texts == {
        "cat": "monday_my_a 0.9 11.20 31.00 59.90 80.00\n",
        "=a_b_&_ü;_c": "monday_my_a 0.6 71.00 41.00 120.00 90.00\nfriday_my_a 0.6 71.00 41.00 120.00 90.00\n",
        "never_seen": "",
    }


def test_drawn_images_keep_their_size_and_show_the_boxes(results, tmp_path):
    export_detections(results, tmp_path / "out", "images")
    assert len(list(tmp_path.glob("out/*"))) == 3
    drawn = read_image(tmp_path / "out" / "monday_my a.jpg").astype(int)
    assert drawn.shape == (90, 120, 3)
    ink = ImageColor.getrgb(class_colours(THRESHOLDS)["cat"])
    assert drawn[35:75, 10].mean(axis=0) == pytest.approx(ink, abs=40)


@pytest.mark.parametrize("to", FORMS)
def test_nothing_is_replaced_unasked(results, tmp_path, to):
    out = tmp_path / "out"
    export_detections(results, out, to)
    before, more = contents(tmp_path), Results(results.predictions, THRESHOLDS | {"cat": 0}, True)
    with pytest.raises(Occupied):
        export_detections(more, out, to)
    assert contents(tmp_path) == before
    export_detections(more, out, to, overwrite=True)
    assert contents(tmp_path) != before and contents(tmp_path).keys() == before.keys()


def test_a_searched_image_is_never_replaced(results, tmp_path):
    one, before = Results(results.predictions[:1], THRESHOLDS, True), contents(tmp_path)
    with pytest.raises(HdpmError, match="would replace the image"):
        export_detections(one, tmp_path / "photos" / "monday", "images", overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("to", FORMS)
def test_a_stopped_export_leaves_nothing(results, tmp_path, to):
    stop = threading.Event()
    stop.set()
    with pytest.raises(Stopped):
        export_detections(results, tmp_path / "out", to, Monitor(stop=stop))
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


@pytest.mark.parametrize("to", ["voc", "images"])
def test_an_image_that_has_gone_is_named(results, tmp_path, to):
    results.predictions[2].photo.path.unlink()
    with pytest.raises(HdpmError, match=r"my a\.png"):
        export_detections(results, tmp_path / "out", to)
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


@pytest.mark.parametrize("to", ["voc", "coco", "yolo"])
@pytest.mark.parametrize("theirs", ["voc", "coco", "yolo"])
@pytest.mark.parametrize("stem", ["monday_my a", "another name"])
def test_guesses_never_replace_or_join_a_dataset_s_labels(results, tmp_path, to, theirs, stem):
    add(tmp_path / "set", stem, ("cat", 1, 1, 9, 9))
    out, before = in_format(tmp_path / "set", theirs), contents(tmp_path)
    with pytest.raises(HdpmError, match="labels that no export wrote"):
        export_detections(results, out, to, overwrite=True)
    assert contents(tmp_path) == before


def test_an_export_that_was_corrected_since_is_not_replaced(results, tmp_path):
    export_detections(results, tmp_path / "out", "yolo")
    write(tmp_path / "out/labels/train/monday_my a.txt", "0 .5 .5 .2 .2\n")
    with pytest.raises(HdpmError, match=r"changed since, such as monday_my a\.txt"):
        export_detections(results, tmp_path / "out", "yolo", overwrite=True)


def test_labels_of_an_earlier_export_do_not_get_another_model_s_names(results, tmp_path):
    export_detections(results, tmp_path / "out", "yolo")
    other = Results(results.predictions[:1], dict(reversed(THRESHOLDS.items())), True)
    with pytest.raises(HdpmError, match="misname"):
        export_detections(other, tmp_path / "out", "yolo", overwrite=True)


@pytest.mark.parametrize(
    ("to", "file", "text"),
    [
        ("json", "out", '{"images": [], "annotations": [], "categories": []}'),
        ("json", "out", '{"shapes": []}'),
        ("csv", "out", "filename,width,height,class,xmin,ymin,xmax,ymax"),
        ("csv", "out", "0 0.5 0.5 0.2 0.2"),
        ("images", "out/monday_my a.jpg", "a photo"),
        ("voc", "out/Annotations/monday_my a.xml", "<annotation/>"),
    ],
)
def test_no_form_replaces_labels_or_photos(results, tmp_path, to, file, text):
    write(tmp_path / file, text)
    before = contents(tmp_path)
    with pytest.raises(HdpmError, match="Choose another"):
        export_detections(results, tmp_path / "out", to, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("converting", [True, False])
def test_what_a_killed_export_left_is_swept_but_work_in_progress_is_not(results, tmp_path, converting):
    out = tmp_path / "place" / "out"
    killed = (
        "import os, sys, pathlib; from hdpm_core.base.staging import staged\n"
        "with staged(pathlib.Path(sys.argv[1])) as new: new.write_text('half'); os._exit(9)"
    )
    with staged(out.parent) as in_progress:
        in_progress.write_text("busy")
        assert subprocess.run([sys.executable, "-c", killed, out]).returncode == 9
        write(out / f".{'0' * 32}.tmp" / "a.jpg", "left with no lock")
        if converting:
            convert_dataset(open_dataset(tmp_path / "photos"), out, "voc")
        else:
            export_detections(results, out, "voc")
        assert in_progress.read_text() == "busy"
    assert len(open_dataset(out).images) == 3 and not list(tmp_path.rglob("*.tmp*"))


def write_truth(file, images, size=SIZE):
    """As Roboflow writes it, with an empty parent category. Each image shows CAT."""
    bbox = [number * size[side % 2] / SIZE[side % 2] for side, number in enumerate((10, 30, 50, 50))]
    content = {
        "info": {},
        "images": [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in images],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 17, "bbox": bbox, "area": 2500, "iscrowd": 0}
            for n, _ in images
        ],
        "categories": [{"id": 0, "name": "cat"}, {"id": 17, "name": "Cat"}],
    }
    return write(file, json.dumps(content))


def searched(root, *names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        noise(seed, SIZE).save(root / name)
    return Results([predicted(Photo(root / name), SIZE, [CAT, OTHER]) for name in names], THRESHOLDS, True)


@pytest.mark.parametrize("size", [SIZE, (240, 180), (60, 45), (300, 120)])
@pytest.mark.parametrize("file", ["annotations/instances_val.json", "val/_annotations.coco.json"])
def test_pycocotools_scores_results_against_the_dataset_s_own_file(tmp_path, file, size):
    searched(tmp_path, "train/a.jpg")
    write_truth(tmp_path / file.replace("val", "train"), [(1, "a.jpg")])
    truth = COCO(write_truth(tmp_path / file, [(907, "b.jpg"), (42, "a.jpg")], size))
    found, out = searched(tmp_path, "val/a.jpg", "val/b.jpg", "val/new.jpg"), tmp_path / "found.json"
    remarks = " ".join(export_detections(found, out, "coco-results"))
    assert "new.jpg" in remarks and ODD in remarks
    assert [(row["image_id"], row["category_id"]) for row in json.loads(out.read_text())] == [
        (42, 17),
        (907, 17),
    ]
    scoring = COCOeval(truth, truth.loadRes(str(out)), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)
    export_detections(found, out, "coco-results", overwrite=True)


def test_results_ignore_a_stated_size_that_the_labels_disprove(tmp_path):
    file = write_truth(tmp_path / "val/_annotations.coco.json", [(42, "a.jpg")])
    file.write_text(file.read_text().replace('"width": 120, "height": 90', '"width": 40, "height": 30'))
    export_detections(searched(tmp_path, "val/a.jpg"), tmp_path / "found.json", "coco-results")
    (row,) = json.loads((tmp_path / "found.json").read_text())
    assert row["bbox"] == pytest.approx([10, 30, 50, 50], abs=0.5)


def test_results_need_one_coco_file_that_tells_the_images_apart(tmp_path):
    paths = [each.photo.path for each in searched(tmp_path, "train/a.jpg", "val/a.jpg").predictions]
    with pytest.raises(HdpmError, match="No COCO file"):
        CocoIds.find(paths, tmp_path)
    for split in ("train", "val"):
        file = write_truth(tmp_path / "annotations" / f"{split}.json", [(1, "a.jpg")])
    with pytest.raises(HdpmError, match="in several"):
        CocoIds.find(paths)
    with pytest.raises(HdpmError, match="could be any of"):
        CocoIds.find(paths, file)
    write_truth(file, [(5, "C:/set/val/a.jpg")])
    assert {path: entry["id"] for path, entry in CocoIds.find(paths, file).images.items()} == {paths[1]: 5}
