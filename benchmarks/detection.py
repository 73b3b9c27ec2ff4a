"""Detection speed on voc-mini's test split, from decoding to boxes: python -m benchmarks.detection"""

import argparse
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks import peer
from benchmarks.common import SHARED, THREADS, VOC_MINI, Stopwatch, say
from hdpm_core.base.workers import set_thread_count
from hdpm_core.classic.model import NodeModel
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.model.model import Model
from hdpm_core.model.model_file import load_model
from hdpm_core.runs.run_folder import load_run


def released(name: str) -> Path:
    return SHARED / f"reference/models/{name}_final.mat"


def measure(
    model: Model, dataset: Dataset, *, exact: bool = False, threads: int = THREADS
) -> tuple[float, float]:
    """Milliseconds an image, and all-point AP."""
    set_thread_count(threads)
    records = dataset.split("test")
    model.detect(records[0].read(), exact=exact)  # loads the kernels
    with Stopwatch() as watch:
        (curve,) = evaluate(model, dataset, exact=exact).values()
    return 1000 * watch.seconds / len(records), curve.ap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ffld2", type=Path, help="the folder of FFLD2's programs")
    parser.add_argument("--run", type=Path, help="a run on voc-mini, to time its hierarchy too")
    arguments, dataset = parser.parse_args(), open_dataset(VOC_MINI)

    peer_ms = peer.detection_ms(arguments.ffld2)
    say(f"FFLD2: {peer_ms:.0f} ms an image")

    def report(title: str, ms: float, ap: float) -> None:
        say(f"{title}: {ms:.1f} ms an image, {peer_ms / ms:.1f} times FFLD2's speed, AP {ap:.2f}")

    for name in ("bicycle", "cat", "diningtable"):
        model = load_model(released(name))
        report(f"{name}, default", *measure(model, dataset))
        report(f"{name}, exact", *measure(model, dataset, exact=True))
    report("bicycle, default, one thread", *measure(load_model(released("bicycle")), dataset, threads=1))
    if arguments.run:
        model = load_model(arguments.run)
        (selected,), (tree,) = model.classes, load_run(arguments.run).trees.values()
        report(f"hierarchy, {len(selected.nodes)} selected", *measure(model, dataset))
        nodes = tuple(NodeModel(n.id, n.fit.dpm, n.fit.calibration) for n in tree.nodes.values() if n.fit)
        everything = replace(model, classes=(replace(selected, nodes=nodes),))
        report(f"hierarchy, all {len(nodes)} nodes", *measure(everything, dataset))

    command = [sys.executable, "-m", "hdpm_app", "detect", released("bicycle"), dataset.split("test")[0].path]
    with Stopwatch() as watch:
        subprocess.run(command, check=True, capture_output=True)
    say(f"One detection in a new process: {watch.seconds:.2f} s")


if __name__ == "__main__":
    main()
