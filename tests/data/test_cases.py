"""Small datasets in the forms that were misread, each beside its right reading."""

import json

from hdpm_core.data.opening import open_dataset


def misreading(case):
    expected, dataset = json.loads((case / "expected.json").read_text()), open_dataset(case / "dataset")
    if (word := expected.get("or_problem_naming")) and any(word in each.message for each in dataset.problems):
        return None
    read = {
        "boxes": sorted(
            (label.class_name, [round(edge) for edge in label.box.to_voc()])
            for image in dataset.images
            for label in image.labels
        ),
        "splits": dataset.split_counts(),
        "folder": next((image.path.parent.name for image in dataset.images if image.labels), None),
    }
    expected["boxes"] = sorted((box["class"], box["box"]) for box in expected["boxes"])
    return {key: value for key, value in read.items() if value != expected.get(key, value)}


def test_every_case_is_read_right(shared):
    cases = [file.parent for file in (shared / "cases").glob("*/expected.json")]
    assert cases
    assert {case.name: fault for case in cases if (fault := misreading(case))} == {}
