import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from hdpm_core.base.archive import read_archive, write_archive
from hdpm_core.base.errors import HdpmError
from hdpm_core.model.model_file import load_model, save_model
from hdpm_core.ops.detections import Detections
from hdpm_core.review.outliers import rank_outliers
from hdpm_core.runs.out_of_fold_file import read_out_of_fold, write_out_of_fold
from hdpm_core.runs.run_folder import load_run


@pytest.fixture
def run(unbroken, tmp_path):
    return shutil.copytree(unbroken.folder, tmp_path / "run")


def change_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_saved_model_detects_as_before(small, unbroken, tmp_path):
    save_model(unbroken.model, tmp_path / "copy.hdpm")
    image = next(image for image in small.images if image.labels).read()
    assert (
        load_model(tmp_path / "copy.hdpm").detect(image, min_score=0)
        == unbroken.model.detect(image, min_score=0)
        != []
    )


def test_a_model_tells_nothing_of_where_its_data_was(small, unbroken):
    assert str(small.root.name).encode() not in (unbroken.folder / "model.hdpm").read_bytes()


@pytest.mark.parametrize("name", ["model.hdpm", "run.json", "class-1/tree.json", "class-1/root.node"])
def test_a_damaged_or_missing_file_is_named(run, name):
    path, content = run / name, (run / name).read_bytes()
    middle = len(content) // 2
    for damaged in (
        b"",
        content[:middle],
        content[:middle] + b"\xff" * 20 + content[middle + 20 :],
        b"[]",
        None,
    ):
        path.write_bytes(damaged) if damaged is not None else path.unlink()
        with pytest.raises(HdpmError, match=path.name) as caught:
            load_run(run)
        assert "\n" not in str(caught.value)


def test_a_damaged_mat_file_is_named(shared, tmp_path):
    content, path = (shared / "reference/models/cat_final.mat").read_bytes(), tmp_path / "cat.mat"
    for damaged in (b"", b"plain text " * 40, content[:5000], content[:9000] + bytes(99) + content[9099:]):
        path.write_bytes(damaged)
        with pytest.raises(HdpmError, match=r"cat\.mat"):
            load_model(path)


def test_a_mat_file_that_crashes_its_reader_is_named(tmp_path):
    path = tmp_path / "crash.mat"
    savemat(path, {"model": np.ones(3)})
    doubles = np.array([9, 24], np.uint32).tobytes()  # the tag of their data; 8 is a type that is not defined
    assert doubles in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(doubles, np.array([8, 24], np.uint32).tobytes()))
    with pytest.raises(HdpmError, match=r"crash\.mat"):
        load_model(path)


@pytest.mark.parametrize(("array", "field"), [("fates", "sample"), ("detections", "image")])
def test_a_node_that_points_outside_its_tree_is_refused(run, array, field):
    header, arrays = read_archive(run / "class-1/root.node")
    arrays[array][field][0] = 2**31 - 1
    write_archive(run / "class-1/root.node", header, arrays)
    with pytest.raises(HdpmError, match=r"root\.node"):
        load_run(run)


def test_newer_versions_are_refused_by_name(run):
    header, arrays = read_archive(run / "model.hdpm")
    write_archive(run / "model.hdpm", header | {"version": 7}, arrays)
    with pytest.raises(HdpmError, match=r"model\.hdpm has version 7"):
        load_model(run)
    change_json(run / "run.json", lambda content: content.update(version=9))
    with pytest.raises(HdpmError, match=r"run\.json has version 9"):
        load_run(run)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("anchors", lambda array: array + 1000),
        ("anchors", lambda array: array - 1000),
        ("parts", lambda array: np.tile(array, (2, 1, 1, 1))),
        ("root", lambda array: array[..., :8]),
        ("root", lambda array: array * np.nan),
        ("offsets", lambda array: array[:1]),
        ("box_regression", lambda array: array * 1j),
    ],
)
def test_filters_that_would_lead_the_kernels_astray_are_refused(run, name, change):
    header, arrays = read_archive(run / "model.hdpm")
    write_archive(run / "model.hdpm", header, arrays | {f"0/0/0/{name}": change(arrays[f"0/0/0/{name}"])})
    with pytest.raises(HdpmError, match="do not fit together"):
        load_model(run)


def test_a_pickle_inside_a_model_is_not_run(run, tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    stream = io.BytesIO()
    np.save(stream, np.array([Touches()]), allow_pickle=True)
    with zipfile.ZipFile(run / "model.hdpm", "a") as archive:
        archive.writestr("extra.npy", stream.getvalue())
    with pytest.raises(HdpmError, match=r"model\.hdpm"):
        load_model(run)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("trained", [True, False])
def test_a_node_s_name_cannot_lead_out_of_the_run(run, trained):
    change_json(
        run / "class-1/tree.json", lambda tree: tree["nodes"][1].update(id="root./../../x", trained=trained)
    )
    with pytest.raises(HdpmError, match=r"tree\.json"):
        load_run(run)


def test_a_moved_run_opens_whole(run, unbroken):
    assert rank_outliers(load_run(run).trees["fish"]) == rank_outliers(unbroken.trees["fish"]) != []


def test_out_of_fold_detections_are_kept_by_the_images_content(tmp_path):
    names = ("cat", "dog")
    found = Detections.of(
        [[1, 2, 30, 40], [5, 6, 7.5, 8]], [0.9, 0.1], [1, 0], ["root.tail", "root"], None, names
    )
    write_out_of_fold(
        tmp_path, {"a.jpg": Detections.empty(names), "b.jpg": found}, {"a.jpg": "aa", "b.jpg": "bb"}
    )
    stored = read_out_of_fold(tmp_path)
    assert {digest: own.to_list() for digest, own in stored.items()} == {"aa": [], "bb": found.to_list()}
    write_out_of_fold(tmp_path, {"a.jpg": Detections.empty(names)}, {"a.jpg": "aa"})
    assert read_out_of_fold(tmp_path)["aa"].class_names == names
