import pytest
from PIL import ImageOps

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.leakage import drawn_for_testing
from hdpm_core.data.opening import open_dataset
from tests.data.making import CAT, CAT_BBOX, add, coco_json, noise, problems_of, splits, write, write_image


@pytest.fixture
def root(tmp_path):
    for stem in ("a", "b 2", "c.1"):
        add(tmp_path, stem, CAT)
    return tmp_path


@pytest.mark.parametrize("val", ["val", "valid", "validation", "Validation_Images"])
def test_folders_give_splits(tmp_path, val):
    for stem, folder in (("a", "train"), ("b", val), ("c", "test"), ("d", "test_tubes")):
        add(tmp_path, stem, CAT, images=folder, xmls=folder)
    assert splits(open_dataset(tmp_path)) == {"a": "train", "b": "val", "c": "test", "d": "train"}


@pytest.mark.parametrize("folder", ["ImageSets/Main", "ImageSets", "", "lists"])
def test_lists_give_splits(root, folder):
    for name, lines in {"trainval": "a\nb 2", "val": "b 2\n", "test": "c.1\n"}.items():
        write(root / folder / f"{name}.txt", lines)
    write(root / "ImageSets" / "Segmentation" / "test.txt", "a\n")
    write(root / "results" / "scores_test.txt", "a 0.9\n")
    dataset = open_dataset(root)
    assert (splits(dataset), dataset.problems) == ({"a": "train", "b 2": "val", "c.1": "test"}, ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "line",
    [
        "{} ",
        "{}.jpg -1",
        "{}  1",
        "{}.xml",
        '"{}"',
        "C:\\data\\JPEGImages\\{}.jpg",
        "./JPEGImages/{0}.jpg ./Annotations/{0}.xml",
    ],
)
def test_lists_are_read_however_they_were_written(root, line, encoding):
    write(root / "train.txt", f"{line.format('a')}\r\n\r\n{line.format('b 2')}\r\n".encode(encoding))
    write(root / "test.txt", line.format("c.1").encode(encoding))
    assert splits(open_dataset(root)) == {"a": "train", "b 2": "train", "c.1": "test"}


def test_per_class_lists_serve_where_there_are_no_others(root):
    write(root / "ImageSets/Main/train_val.txt", "a.jpg -1\n")  # of the class "train", as in VOC
    write(root / "ImageSets/Main/cat_train.txt", "b 2.jpg 1\n")
    write(root / "ImageSets/Main/train_test.txt", "c.1.jpg -1\n")
    assert splits(open_dataset(root)) == {"a": "val", "b 2": "train", "c.1": "test"}


def test_each_year_has_its_own_lists(tmp_path):
    for year, split in (("VOC2007", "test"), ("VOC2012", "train")):
        add(tmp_path / year, "a", CAT)
        write(tmp_path / year / "ImageSets" / "Main" / f"{split}.txt", "a\n")
    assert splits(open_dataset(tmp_path)) == {"VOC2007/JPEGImages/a": "test", "VOC2012/JPEGImages/a": "train"}


def test_what_lists_miss_or_invent_is_reported(root):
    write(root / "train.txt", "a\nghost\n")
    write(root / "test.txt", "b 2\n")
    write(root / "val.txt", "")
    dataset = open_dataset(root)
    assert "empty" in problems_of(dataset, root / "val.txt")
    assert splits(dataset) == {"a": "train", "b 2": "test", "c.1": ""}
    assert "ghost" in problems_of(dataset, root / "train.txt")
    assert "c.1" in problems_of(dataset, root)


def test_an_image_listed_for_both_is_only_tested(root):
    write(root / "train.txt", "a\nb 2\nc.1\n")
    write(root / "test.txt", "a\n")
    dataset = open_dataset(root)
    assert dataset.image("a").split == "test"
    assert "both" in problems_of(dataset, dataset.image("a").path)


def test_a_test_list_that_cannot_be_read_stops_opening(root):
    write(root / "test.txt", bytes(range(256)))
    with pytest.raises(HdpmError, match=r"test\.txt"):
        open_dataset(root)


def test_an_automatic_split_stays_put_and_keeps_twins_together(tmp_path):
    for seed in range(40):
        add(tmp_path, f"a{seed}", CAT, seed=seed)
    write(tmp_path / "ImageSets/Main/default.txt", "".join(f"a{seed}\n" for seed in range(40)))
    before = splits(open_dataset(tmp_path))
    assert 2 <= list(before.values()).count("test") <= 16
    assert set(before.values()) == {"train", "test"}

    for seed in range(40):
        add(tmp_path, f"0-twin-a{seed}", CAT, seed=seed)
    assert splits(open_dataset(tmp_path)) == before | {f"0-twin-{name}": before[name] for name in before}


def test_the_copy_of_a_test_image_is_left_out_of_training(tmp_path):
    for stem, folder, seed in (("copy", "train", 1), ("other", "train", 2), ("first", "test", 1)):
        add(tmp_path, stem, CAT, images=folder, xmls=folder, seed=seed)
    dataset = open_dataset(tmp_path)
    assert splits(dataset) == {"copy": "", "other": "train", "first": "test"}
    assert "identical to first.jpg" in problems_of(dataset, tmp_path / "train" / "copy.jpg")


def test_asking_for_a_missing_split_names_those_there_are(root):
    write(root / "train.txt", "a\n")
    with pytest.raises(HdpmError, match=r"'test'\. Its splits: train"):
        open_dataset(root).split("test")


def add_folders(root, *folders):
    for folder in folders:
        add(root, f"in {folder}", CAT, images=f"{folder}/images", xmls=f"{folder}/labels")


@pytest.mark.parametrize(
    ("folder", "split"),
    {
        "validate": "val",
        "dev": "val",
        "val_night": "val",
        "eval": "test",
        "Evaluation set": "test",
        "holdout": "test",
        "held-out": "test",
        "test_hard": "test",
        "hardTest": "test",
        "train_extra": "train",
    }.items(),
)
def test_other_names_for_held_out_folders_count_beside_train(tmp_path, folder, split):
    add_folders(tmp_path, "train", "valid", folder)
    assert splits(open_dataset(tmp_path)) == {"in train": "train", "in valid": "val", f"in {folder}": split}


def test_eval_between_train_and_test_is_for_validation(tmp_path):
    add_folders(tmp_path, "cats_train", "cats_eval", "cats_test")
    assert splits(open_dataset(tmp_path)) == {
        "in cats_train": "train",
        "in cats_eval": "val",
        "in cats_test": "test",
    }


def test_without_a_training_folder_such_names_mean_nothing(tmp_path):
    add_folders(tmp_path, "dev", "test_hard", "garden")
    dataset = open_dataset(tmp_path)
    assert all(image.split_is_automatic for image in dataset.images)
    assert "automatic" in dataset.split_remarks()[0]


def test_a_folder_of_no_split_is_named(tmp_path):
    add_folders(tmp_path, "train", "test", "extra")
    dataset = open_dataset(tmp_path)
    assert "trained on: in extra." in problems_of(dataset, tmp_path)
    assert dataset.split_remarks() == []


def test_lists_and_collections_have_such_names_too(root, tmp_path_factory):
    for name, line in {"train": "a", "dev": "b 2", "test_hard": "c.1", "eval_log": "a"}.items():
        write(root / f"{name}.txt", line)
    assert splits(open_dataset(root)) == {"a": "train", "b 2": "val", "c.1": "test"}

    coco = tmp_path_factory.mktemp("coco")
    for stem, file in (("a", "train.json"), ("b", "holdout.json")):
        write_image(coco / "images" / f"{stem}.jpg")
        write(coco / file, coco_json([f"{stem}.jpg"], (1, 7, CAT_BBOX)))
    assert splits(open_dataset(coco)) == {"a": "train", "b": "test"}


def test_lists_that_coincide_leave_images_to_train_on(root):
    for name in ("train", "val"):
        write(root / f"{name}.txt", "a\nb 2\nc.1\n")
    dataset = open_dataset(root)
    assert dataset.split_counts() == {"train": 3}
    assert "for validation too" in problems_of(dataset, root)

    write(root / "test.txt", "a\nb 2\nc.1\n")
    dataset = open_dataset(root)
    assert "train" in dataset.split_counts()
    assert "automatic" in dataset.split_remarks()[0]


def test_a_list_tells_namesakes_apart_by_their_folders(tmp_path):
    for folder in ("x/1", "x/2", "y/1"):
        add(tmp_path, "image", CAT, images=folder, xmls=folder)
    write(tmp_path / "train.txt", "/elsewhere/x/1/image.jpg\n2/image\n")
    write(tmp_path / "test.txt", "y\\1\\image.jpg\n")
    assert splits(open_dataset(tmp_path)) == {"x/1/image": "train", "x/2/image": "train", "y/1/image": "test"}


def test_duplicates_within_a_split_are_listed_and_stay(tmp_path):
    for stem in "ab":
        add(tmp_path, stem, CAT, seed=1)
    write(tmp_path / "train.txt", "a\nb\n")
    dataset = open_dataset(tmp_path)
    assert [problem.message for problem in dataset.problems] == [
        "b.jpg (train) is identical to a.jpg (train)."
    ]
    assert dataset.split_counts() == {"train": 2}


def test_an_image_with_no_copy_keeps_the_lot_of_its_fingerprint(tmp_path):
    for seed in range(40):
        add(tmp_path, f"a{seed}", CAT, seed=seed)
    for image in open_dataset(tmp_path).images:
        assert (image.split == "test") == (image.fingerprint < "33333333")


def test_uncompressed_images_with_plain_margins_are_split_like_any_others(tmp_path):
    for seed in range(30):
        ImageOps.expand(noise(seed), 24, "white").save(tmp_path / f"{seed}.bmp")
    dataset = open_dataset(tmp_path)
    assert len({image.fingerprint for image in dataset.images}) == 1  # which stored edits rely on
    assert len({image.group for image in dataset.images}) == 30
    assert 3 <= list(splits(dataset).values()).count("test") <= 12


@pytest.mark.parametrize("first_digit", "0f")
def test_a_few_large_groups_still_give_both_sides(first_digit):
    groups = [f"{first_digit}000000{clip}" for clip in range(3) for _ in range(10)]
    assert drawn_for_testing(groups) == {groups[0]}


@pytest.mark.parametrize(
    "names",
    [
        ("traindata", "valdata", "testdata"),
        ("TrainImages", "VALIDATIONSET", "testset"),
        ("train2017", "valimgs2017", "testingdataset"),
        ("imagestrain", "imagesval", "imagestest"),
        ("cats_trainphotos", "devdata", "evalset"),
    ],
)
def test_names_of_splits_may_be_run_together_with_other_words(tmp_path, names):
    for name in names:
        add(tmp_path, name, CAT, images=name, xmls=name)
    assert splits(open_dataset(tmp_path)) == dict(zip(names, ("train", "val", "test"), strict=True))


def test_words_that_only_contain_a_split_s_name_are_no_splits(tmp_path):
    for name in ("train", "trains", "testicles", "valves", "contest", "latest", "devices", "festival"):
        add(tmp_path, name, CAT, images=name, xmls=name)
    assert all(image.split_is_automatic for image in open_dataset(tmp_path).images)
