"""One row of `eight_sets`: python -m benchmarks.eight_sets_training PRESET FEATURES DATASET JSON [CLASS ...]

It trains on one thread from a cold cache, and detects on the test split.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import hdpm_core as hdpm
from benchmarks.common import peak_gigabytes
from hdpm_core.base.workers import set_thread_count, single_threaded


def main() -> None:
    set_thread_count(1)
    preset, features, folder, path, *names = sys.argv[1:]
    dataset, out, settings = hdpm.open_dataset(folder), Path(path), hdpm.Settings(preset, features)
    names = names or list(dataset.class_counts())
    with tempfile.TemporaryDirectory() as cache:
        os.environ["HDPM_CACHE_DIR"] = cache
        start = time.process_time()
        run = hdpm.train(dataset, names, out.with_suffix(""), settings, overwrite=True, skip_untrainable=True)
        seconds = time.process_time() - start
    figures = {"seconds": seconds, "gigabytes": peak_gigabytes(), "thresholds": run.model.thresholds}

    detections, times = [], []
    with single_threaded():
        for record in dataset.split("test"):
            image, start = record.read(), time.process_time()
            found = run.model.predict(image, hdpm.DetectOptions(min_score=0))
            times.append(time.process_time() - start)
            detections += [
                {
                    "image": str(record.path),
                    "class": row.class_name,
                    "score": row.score,
                    "box": row.box.to_voc(),
                }
                for row in found.to_list()
            ]
    out.write_text(json.dumps({**figures, "detection": median(times), "detections": detections}))


if __name__ == "__main__":
    main()
