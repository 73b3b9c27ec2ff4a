import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hdpm_core.metrics.average_precision import coco_aps
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.ops.detections import Detections


def random_image(rng):
    """Touching objects, perhaps a crowd, and up to 150 detections near them."""
    corners = rng.uniform(0, 80, (rng.integers(1, 12), 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 60, corners.shape)])
    count = rng.choice([0, 8, 30, 150])
    found = boxes[rng.integers(len(boxes), size=count)] + rng.uniform(-9, 9, (count, 4)) * rng.random(
        (count, 1)
    )
    crowds = (0,) if rng.random() < 0.4 else ()
    boxes[list(crowds), 2:] += 60
    return Detections.of(found, rng.random(count)), GroundTruth(
        boxes, np.isin(range(len(boxes)), crowds), crowds
    )


def entry(image, box, **fields):
    bbox = [*box[:2], *(box[2:] - box[:2])]
    return {"image_id": image, "category_id": 1, "bbox": bbox, "area": bbox[2] * bbox[3], **fields}


@pytest.mark.parametrize("seed", range(4))
def test_the_ap_at_each_iou_is_that_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    detections, truths = zip(*(random_image(rng) for _ in range(15)), strict=True)
    labels = [
        entry(image, box, iscrowd=int(crowd))
        for image, truth in enumerate(truths)
        for box, crowd in zip(truth.boxes, truth.ignored, strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(truths))],
        "categories": [{"id": 1}],
        "annotations": [label | {"id": number} for number, label in enumerate(labels, start=1)],
    }
    coco.createIndex()
    results = [
        entry(image, box, score=score)
        for image, found in enumerate(detections)
        for box, score in zip(found.xyxy, found.confidence, strict=True)
    ]
    scoring = COCOeval(coco, coco.loadRes(results), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    expected = 100 * scoring.eval["precision"][:, :, 0, 0, -1].mean(axis=1)
    assert expected[0] > expected[-1] > 0
    np.testing.assert_allclose(coco_aps(detections, truths), expected, atol=1e-6)


def test_all_of_more_than_100_objects_can_be_found():
    boxes = np.arange(150)[:, None] * 20 + [0, 0, 10, 10.0]
    found, truth = Detections.of(boxes, np.linspace(1, 0.5, 150)), GroundTruth(boxes, np.zeros(150, bool))
    assert coco_aps([found], [truth]).tolist() == [100] * 10
