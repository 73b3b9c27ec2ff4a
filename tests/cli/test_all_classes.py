from hdpm_core.model.model_file import load_model
from tests.runs.small import copy_part


def test_all_classes_are_trained_and_one_with_too_few_boxes_is_named(hdpm, demo, tmp_path):
    reef = copy_part(demo, tmp_path / "reef", images=8)
    file = next(path for path in sorted(reef.glob("Annotations/*")) if ">fish<" in path.read_text())
    file.write_text(file.read_text().replace(">fish<", ">ray<", 1))
    result = hdpm("train", reef, "--out", tmp_path / "run", "--preset=quick", "--features=hog")
    assert result.status == 0 and "Left out ray" in result.out
    assert load_model(tmp_path / "run").class_names == ("fish",)


def test_the_classes_must_be_given_in_one_way(hdpm, pets, tmp_path):
    command = ("train", pets, "--out", tmp_path / "run")
    hdpm(*command, "cat").assert_mistake("--class", "'cat'")
    hdpm(*command, "--all-classes", "--class", "cat").assert_mistake("either")
    refused = hdpm(*command, "--all-classes", "--features=hog")
    assert refused.status == 2 and "at least 3 boxes" in refused.err
