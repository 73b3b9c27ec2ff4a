"""The formats that are only read, and those that are only named."""

import json
import re
from math import pi

import pytest
from PIL import Image

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG, MOVED_CAT, move_cat
from tests.data.making import (
    CAT,
    add,
    annotation_xml,
    boxes,
    contents,
    in_format,
    problems_of,
    splits,
    write,
    write_image,
)

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
CAT_BOX = '<box label="cat" xtl="10" ytl="5" xbr="40" ybr="30" rotation="0.00"/>'
CAT_ITEM = {"label": "cat", "coordinates": {"x": 25, "y": 17.5, "width": 30, "height": 25}}


def cvat(*images):
    body = "".join(f'<image {fields} width="64" height="48">{shapes}</image>' for fields, shapes in images)
    return f"<annotations><version>1.1</version>{body}</annotations>"


def percent(x=10, y=5, width=30, height=25, **more):
    return {"x": x / 0.64, "y": y / 0.48, "width": width / 0.64, "height": height / 0.48, **more}


def result(value, **more):
    return {"original_width": 64, "original_height": 48, "value": value, **more}


def task(*annotations, image="/data/upload/3/0f3c9a1b-a.jpg", **more):
    return {"id": 1, "data": {"image": image}, "annotations": list(annotations), **more}


def via(*regions):
    return {"a.jpg123": {"filename": "a.jpg", "size": 123, "regions": list(regions), "file_attributes": {}}}


def region(shape=None, **attributes):
    rect = {"name": "rect", "x": 10, "y": 5, "width": 30, "height": 25}
    return {"shape_attributes": shape or rect, "region_attributes": attributes}


CAT_RESULT = result(percent(rectanglelabels=["cat"], rotation=0))
DOG_RESULT = result(percent(1, 1, 19, 19, rectanglelabels=["dog"]))
FILES = {  # a.jpg has a cat, and b.jpg is a negative
    "cvat": ("annotations.xml", cvat(('name="a.jpg"', CAT_BOX), ('name="b.jpg"', '<tag label="night"/>'))),
    "createml": (
        "_annotations.createml.json",
        json.dumps(
            [{"image": "a.jpg", "annotations": [CAT_ITEM]}, {"imagefilename": "b.jpg", "annotation": []}]
        ),
    ),
    "tensorflow": ("_annotations.csv", f"{HEADER}a.jpg,64,48,cat,10,5,40,30\nb.jpg,64,48,,,,,\n"),
    "csv": ("annotations.csv", "a.jpg,10,5,40,30,cat\nb.jpg,,,,,\n"),
    "labelstudio": (
        "project-3-at-2024-05-06.json",
        json.dumps(
            [task({"result": [CAT_RESULT]}), task({"result": []}, image="b.jpg"), task(image="c.jpg")]
        ),
    ),
}
WITH_VIA = FILES | {"via": ("via_project.json", json.dumps(via(region(label="cat"))))}  # it has no negatives


def opened(root, name, text):
    write_image(root / "a.jpg")
    file = write(root / name, text)
    dataset = open_dataset(root)
    return dataset.image("a"), problems_of(dataset, file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_boxes_negatives_unlabelled_images_and_splits(tmp_path, name, encoding):
    for split in ("train", "valid"):
        for stem in "abc":
            write_image(tmp_path / split / f"{stem}.jpg")
        write(tmp_path / split / FILES[name][0], FILES[name][1].encode(encoding))
    dataset = open_dataset(tmp_path)
    assert (dataset.format, dataset.split_counts()) == (name, {"train": 2, "val": 2})
    assert [(boxes(i), i.labelled) for i in dataset.images] == [([CAT], True), ([], True), ([], False)] * 2


@pytest.mark.parametrize("name", WITH_VIA)
def test_edits_are_kept_and_go_into_a_copy_but_not_into_the_files(tmp_path, name):
    opened(root := tmp_path / "pets", *WITH_VIA[name])
    before, editor = contents(root), DatasetEditor.open(root)
    move_cat(editor)
    with pytest.raises(HdpmError, match="convert the dataset"):
        editor.save()
    assert (contents(root), boxes(open_dataset(in_format(root, "voc")).image("a"))) == (before, [MOVED_CAT])


@pytest.mark.parametrize(
    "shapes",
    [
        '<box label="cat" xtl="12.5" ytl="2.5" xbr="37.5" ybr="32.5" rotation="270"/>',
        '<ellipse label="cat" cx="25" cy="17.5" rx="12.5" ry="15" rotation="90"/>',
        '<mask label="cat" rle="0, 750" left="10" top="5" width="30" height="25"/>',
        '<polygon label="cat" points="10,5;20,9;12,12" group_id="2"/><points label="nose" points="9,9"/>'
        '<polygon label="cat" points="30,9;40,9;35,30" group_id="2"/>',
    ],
)
def test_cvat_shapes_are_read_as_their_bounds(tmp_path, shapes):
    image, problems = opened(tmp_path, "annotations.xml", cvat(('name="a"', shapes)))
    assert (boxes(image), image.labelled, problems) == ([CAT], True, "")


def test_cvat_subsets_tell_namesakes_apart_and_give_splits(tmp_path):
    for subset in ("Train", "Test"):
        write_image(tmp_path / "images" / subset / "a.jpg")
    hard = CAT_BOX.replace("/>", '><attribute name="difficult">true</attribute></box>')
    write(
        tmp_path / "annotations.xml",
        cvat(('name="a.jpg" subset="Train"', hard), ('name="a.jpg" subset="Test"', "")),
    )
    read = {
        image.split: [label.difficult for label in image.labels] for image in open_dataset(tmp_path).images
    }
    assert read == {"train": [True], "test": []}


def test_cvat_tracks_go_to_their_frames(tmp_path):
    for frame in range(3):
        write_image(tmp_path / "images" / f"frame_{frame:06}.PNG")
    track = "".join(CAT_BOX.replace('label="cat"', f'frame="{n}" outside="{n}"') for n in range(2))
    write(
        tmp_path / "annotations.xml", f'<annotations><track id="0" label="cat">{track}</track></annotations>'
    )
    read = [(boxes(image), image.labelled) for image in open_dataset(tmp_path).images]
    assert read == [([CAT], True), ([], True), ([], False)]


def test_a_cvat_project_counts_frames_across_its_videos(tmp_path):
    tasks = tracks = ""
    for number, name in enumerate(("cat", "dog")):
        write_image(tmp_path / name / "frame_000000.png")
        tasks += f"<task><id>{number}</id><name>{name}</name><size>7</size></task>"
        box = CAT_BOX.replace('label="cat"', f'frame="{7 * number}"')
        tracks += f'<track label="{name}" task_id="{number}">{box}</track>'
    meta = f"<meta><project><tasks>{tasks}</tasks></project></meta>"
    write(tmp_path / "annotations.xml", f"<annotations>{meta}{tracks}</annotations>")
    assert [boxes(image) for image in open_dataset(tmp_path).images] == [[CAT], [("dog", *CAT[1:])]]


@pytest.mark.parametrize(
    "content",
    [
        {"_via_settings": {}, "_via_img_metadata": via(region(type="cat", name="Tom", pose="lying"))},
        {"a.jpg123": {"filename": "a.jpg", "regions": {"0": region(animal="cat", remark="")}}},  # version 1
        via(
            region(animal={"dog": False, "cat": True}),
            region({"name": "point", "cx": 1, "cy": 1}, part="ear"),
        ),
        via(
            region({"name": "polygon", "all_points_x": [10, 40, 20], "all_points_y": [9, 5, 30]}, Class="cat")
        ),
        via(
            region({"name": "ellipse", "cx": 25, "cy": 17.5, "rx": 12.5, "ry": 15, "theta": pi / 2}, a="cat")
        ),
    ],
)
def test_via_s_versions_shapes_and_attributes(tmp_path, content):
    image, problems = opened(tmp_path, "via.json", json.dumps(content))
    assert (boxes(image), image.labelled, problems) == ([CAT], True, "")


def test_via_regions_with_no_attribute_are_one_class_and_an_image_with_none_is_no_negative(tmp_path):
    write_image(tmp_path / "b.jpg")
    content = via(region({"name": "circle", "cx": 20, "cy": 15, "r": 10}))
    opened(tmp_path, "via.json", json.dumps(content | {"b.jpg9": {"filename": "b.jpg", "regions": []}}))
    read = [(boxes(image), image.labelled) for image in open_dataset(tmp_path).images]
    assert read == [([("object", 11, 6, 30, 25)], True), ([], False)]


CAT_ELLIPSE = {"x": 25 / 0.64, "y": 17.5 / 0.48, "radiusX": 12.5 / 0.64, "radiusY": 15 / 0.48, "rotation": 90}
CAT_POINTS = [[10 / 0.64, 5 / 0.48], [40 / 0.64, 20], [30, 30 / 0.48]]


@pytest.mark.parametrize(
    "results",
    [
        [result(percent(40, 5, 25, 30, rotation=90, rectanglelabels=["cat"]))],  # about its own corner
        [result(percent(40, 30, rotation=180, rectanglelabels=["cat"]))],
        [result(percent(10, 30, 30, -25, rectanglelabels=["cat"]), score=0.4)],
        [result(CAT_ELLIPSE | {"ellipselabels": ["cat"]})],
        [result({"points": CAT_POINTS, "polygonlabels": ["cat"]}), result({"x": 5, "y": 5, "width": 0.3})],
        [result(percent()), result(percent(labels=["cat"])), result(percent(choices=["asleep"]))],
    ],
)
@pytest.mark.parametrize("minimal", [False, True])
def test_label_studio_s_shapes(tmp_path, results, minimal):
    content = task({"result": results})
    if minimal:
        regions = [{"original_width": 64, "original_height": 48, **item["value"]} for item in results]
        content = {"img": "/data/local-files/?d=pets/a.jpg", "id": 1, "label": regions, "annotation_id": 4}
    image, problems = opened(tmp_path, "export.json", json.dumps([content]))
    assert (boxes(image), image.labelled, problems) == ([CAT], True, "")


@pytest.mark.parametrize("ground_truth", [False, True])
def test_label_studio_s_best_annotation_is_used_and_no_skip_draft_or_prediction(tmp_path, ground_truth):
    for name in ("my cat (1).jpg", "skipped.jpg", "guessed.jpg"):
        write_image(tmp_path / name)
    tasks = [
        task(
            {"result": [DOG_RESULT], "updated_at": "2024-01-01", "ground_truth": ground_truth},
            {"result": [CAT_RESULT], "updated_at": "2024-02-01"},
            {"result": [], "updated_at": "2024-03-01", "was_cancelled": True},
            image="/data/upload/3/0f3c9a1b-my_cat_1.jpg",
        ),
        task({"result": [], "was_cancelled": True}, image="skipped.jpg", drafts=[{"result": [DOG_RESULT]}]),
        task(image="s3://pets/guessed.jpg?signed=1", predictions=[{"result": [DOG_RESULT]}]),
    ]
    file = write(tmp_path / "export.json", json.dumps(tasks))
    dataset = open_dataset(tmp_path)
    read = {image.name: boxes(image) for image in dataset.images if image.labelled or image.labels}
    assert read == {"my cat (1)": [DOG if ground_truth else CAT]}
    assert "several entries for my cat (1).jpg" in problems_of(dataset, file)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("set.csv", "a.jpg,1,1,20,20,cat\na.jpg,30,20,10,8,cat", "line 2 are not xmin, ymin, xmax and ymax"),
        ("set.csv", "a.jpg,1,2,20,30,40", "more than one column could be the class"),
        (
            "via.json",
            json.dumps(via(region(animal="cat", coat="tabby"))),
            "'animal', 'coat' could be the class",
        ),
    ],
)
def test_what_could_be_read_in_several_ways_is_refused(tmp_path, name, text, cause):
    with pytest.raises(HdpmError, match=cause):
        opened(tmp_path, name, text)


def test_classes_may_be_numbers_in_a_table_with_no_header(tmp_path):
    assert boxes(opened(tmp_path, "set.csv", "a.jpg,10,5,40,30,0")[0]) == [("0", *CAT[1:])]


def test_a_create_ml_file_for_each_image_names_no_split(tmp_path):
    for stem in ("test_1", "b"):
        write_image(tmp_path / "train" / f"{stem}.jpg")
        write(
            tmp_path / "train" / f"{stem}.json",
            json.dumps([{"image": f"{stem}.jpg", "annotations": [CAT_ITEM]}]),
        )
    dataset = open_dataset(tmp_path)
    assert (splits(dataset), dataset.class_counts()) == ({"b": "train", "test_1": "train"}, {"cat": 2})


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\nCats\r\n\r\nFilename;Class;XMin;YMin;XMax;YMax\r\na.jpg;cat;10,0;5,00;40;30\r\n;;;;;\r\n",
        ',"image", "x_min", "x_max", "y_min", "y_max", "label"\n0,"C:\\cats\\a.jpg", 10, 40, 5, 30, "cat"',
        "image_name\tlabel\txmin\tymin\txmax\tymax\ra.jpg\tcat\t40\t30\t10\t5\r",
        f"{HEADER}a.jpg,64,48,cat,0.15625,0.1041667,0.625,0.625\n{HEADER}",
        f"{HEADER}a.jpg,30,25,cat,10,5,40,30",
        f'{HEADER}a.jpg,1.920,"1,440",cat,300,150,1.200,900',
        f"{HEADER}a.jpg,128,96,cat,20,10,80,60",
        "path,x1,y1,x2,y2,class_name\na.jpg,10,5,40,30,cat",
        'Cats;;;;;\r\n"/data/imgs/a.JPG";10,0;5;40;30;cat;;\r\n;;;;;\r\n',
        "a.jpg\tcat\t10\t5\t40\t30",
        "a.jpg,10,5,40,30,cat,64,48",
        "a.jpg,64,48,cat,10,5,40,30",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    image, _ = opened(tmp_path, "labels.csv", text)
    assert (boxes(image), image.labelled, bool(image.split)) == ([CAT], True, True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("set.csv", f"{HEADER}a.jpg,64,48,dog,1,1,20,20\na.jpg,64,48,cat,1,1,20", "(line 3) has coordinates"),
        ("set.csv", f"{HEADER}a.jpg,,,dog,1,1,20,20\na.jpg,,,cat,900,1,1.050,20", "'1.050', which could be"),
        ("set.csv", f"{HEADER}a.jpg,64,48,dog,1,1,20,20\na.jpg,64,48,cat,1,5,1,20,20", "more cells"),
        ("set.csv", "a.jpg,1,1,20,20,dog\nb.jpg,1,1,9,9,dog\na.jpg,1,1,?,20,cat", "(line 3) has coordinates"),
        (
            "set.json",
            json.dumps([task({"result": [DOG_RESULT, result({"rle": [1], "brushlabels": ["cat"]})]})]),
            "brush mask",
        ),
        (
            "set.json",
            json.dumps(
                via(region({"name": "rect", "x": 1, "y": 1, "width": 19, "height": 19}, kind="dog"), region())
            ),
            "no value for 'kind'",
        ),
        (
            "set.xml",
            cvat(('name="a"', '<box label="dog" xtl="1" ytl="1" xbr="20" ybr="20"/><box/>')),
            "no label",
        ),
    ],
)
def test_an_unreadable_box_is_listed_and_never_becomes_background(tmp_path, name, text, cause):
    image, problems = opened(tmp_path, name, text)
    assert (boxes(image), image.labelled, cause in problems) == ([DOG], False, True)


@pytest.mark.parametrize("beside_others", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("label_2/a.txt", "Car 0 0 -1.5 10.00 20.00 50.00 60.00 1.5 1.6 3.9 1.0 1.5 20.0 -1.5"),
        ("_annotations.txt", "a.jpg 10,20,50,60,0"),
        ("boards/a_gt.txt", "10 20 50 60 1"),
        ("sizes.csv", "image,x,y,w,h,label\na.jpg,10,20,50,60,cat"),
        ("via3.json", '{"metadata": {"1_x": {"vid": "1", "xy": [2, 10, 5, 30, 25]}}}'),
        ("guesses.json", json.dumps([task(predictions=[{"result": [CAT_RESULT]}])])),
        ("masks/a.npy", "\0"),
        ("metadata.jsonl", '{"file_name": "a.jpg", "objects": {"bbox": [[1, 2, 3, 4]]}}'),
        ("dlib.xml", "<dataset><images><image file='a.jpg'><box top='1'/></image></images></dataset>"),
        ("pets.tfrecord", "\0"),
        ("cars_annos.mat", "\0"),
    ],
)
def test_labels_that_are_not_read_are_named(tmp_path, name, text, beside_others):
    if beside_others:
        add(tmp_path, "a", CAT, images="")
    assert f"look like labels, and were not read: {name}." in opened(tmp_path, name, text)[1]


@pytest.mark.parametrize("name", WITH_VIA)
def test_the_images_folder_of_a_labelled_dataset_is_refused(tmp_path, name):
    write_image(tmp_path / "images" / "a.jpg")
    write(tmp_path / WITH_VIA[name][0], WITH_VIA[name][1])
    with pytest.raises(HdpmError, match=re.escape(f"Choose {tmp_path}")):
        open_dataset(tmp_path / "images")


def test_other_files_are_not_taken_for_labels(tmp_path):
    add(tmp_path, "a", CAT)
    write(tmp_path / "README.txt", "Each bbox is xmin, ymin, xmax, ymax, as in 1, 2, 3, 4.")
    write(tmp_path / "results.csv", "epoch,loss,précision,recall\n1,0.5,0.2,0.1".encode("cp1252"))
    write(tmp_path / "JPEGImages" / "a.txt", "a cat on a mat")
    write(tmp_path / "package.json", '{"name": "viewer"}')
    assert open_dataset(tmp_path).problems == ()


def test_label_files_with_part_of_an_image_s_name_are_named(tmp_path):
    write_image(tmp_path / "boards" / "7_test.jpg")
    file = write(tmp_path / "boards_not" / "7.txt", "10 20 50 60 1")
    assert "were not read: boards_not/7.txt" in problems_of(open_dataset(tmp_path), file)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    "name", ["masks/img_7.png", "Annotations/img_7.png", "images/img_7_mask.png", "ground_truth/mask_7.jpg"]
)
def test_masks_are_named_and_are_no_photos(tmp_path, name, labelled):
    write_image(tmp_path / "images" / "img_7.jpg")
    if labelled:
        add(tmp_path, "img_7", CAT, images="images")
    mask = Image.new("L", (64, 48))
    mask.paste(1 if name.endswith("png") else 255, (10, 5, 26, 20))
    mask.save(write(tmp_path / name, ""), quality=100)
    dataset = open_dataset(tmp_path)
    assert [(image.name, image.labelled) for image in dataset.images] == [("img_7", labelled)]
    assert (
        f"look like masks, and are read neither as labels nor as photos: {name}"
        in dataset.problems[0].message
    )


def test_photos_of_masks_and_plain_drawings_are_no_masks(tmp_path):
    for name in ("faces/1.png", "masks/1.png", "faces/1_mask.png"):
        write_image(tmp_path / name)
    for name in ("drawings/1.png", "labels/2.png", "invoices/3.png", "shipping_labels/3.png"):
        Image.new("L", (64, 48), len(name)).save(write(tmp_path / name, ""))
    for folder in ("invoices", "shipping_labels"):
        write(tmp_path / folder / "3.xml", annotation_xml(CAT))
    assert len(open_dataset(tmp_path).images) == 7
