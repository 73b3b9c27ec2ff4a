"""One row of `six_sets`: python benchmarks/six_sets_training.py DATASET FILE.json [CLASS ...]

It trains on one thread from a cold cache, and detects on the test split. With another release on PYTHONPATH
it measures that one.
"""

import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import hdpm_core as hdpm
from hdpm_core.base.workers import set_thread_count


def main() -> None:
    set_thread_count(1)
    dataset, out = hdpm.open_dataset(sys.argv[1]), Path(sys.argv[2])
    names, settings = (
        sys.argv[3:] or list(dataset.class_counts()),
        hdpm.Settings.from_preset(features="dinov2"),
    )
    with tempfile.TemporaryDirectory() as cache:
        os.environ["HDPM_CACHE_DIR"] = cache
        start = time.process_time()
        run = hdpm.train(dataset, names, out.with_suffix(""), settings, overwrite=True, skip_untrainable=True)
        seconds = time.process_time() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )

    model, images, start = run.model, dataset.split("test"), time.process_time()
    detections = [
        {"image": str(image.path), "class": each.class_name, "score": each.score, "box": each.box.to_voc()}
        for image in images
        for each in model.detect(image.read(), min_score=0)
    ]
    figures = {
        "seconds": seconds,
        "gigabytes": gigabytes,
        "detection": (time.process_time() - start) / len(images),
    }
    thresholds = {name: model.threshold(name) for name in model.class_names}
    out.write_text(json.dumps({**figures, "thresholds": thresholds, "detections": detections}))


if __name__ == "__main__":
    main()
