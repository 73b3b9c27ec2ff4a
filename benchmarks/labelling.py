"""How many actions labelling takes: python -m benchmarks.labelling [--images N] [--skip N] [SET...]

A scripted user labels training images of a set, which are copied without their labels, in three ways: by
hand, with click-to-box, and with all aids: the learner's proposals and guesses, sheets and "find more".
As in the window, the copies are split automatically, and the fifth that is for testing gets no proposals.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.clicks import SETS, objects, shuffled
from benchmarks.common import SHARED, THREADS, Stopwatch, cold_cache, say
from benchmarks.scripted_user import Action, Folder, Photo, Task, User
from hdpm_core.backbones.weights import ALL_WEIGHTS, prepare_weights
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.editing.proposals import Proposal, merged
from hdpm_core.data.opening import open_dataset
from hdpm_core.labelling.exemplar import Exemplar
from hdpm_core.labelling.learner import Learner
from hdpm_core.labelling.sheets import Route, sheet_shape, suits_sheets

WAYS = ("by hand", "click-to-box", "all aids")
SHEET_ROOM = 1552, 854  # in a window of 1920×1080
Seconds = dict[str, list[float]]


def catch_up(learner: Learner, seconds: Seconds) -> None:
    """What runs in the background while the user works on the images on show. Updates are timed."""
    while step := learner.next_step():
        start = time.process_time()
        with Stopwatch() as watch:
            step.take(step.work(Monitor()))
        if step.is_update:
            seconds["An update, processor time"].append(time.process_time() - start)
            seconds["An update, wall time"].append(watch.seconds)
    assert not learner.live.problem, learner.live.problem


def label_set(images: Sequence[ImageRecord], scratch: Path, seconds: Seconds) -> list[User]:
    """One for each of WAYS, when all is labelled."""
    counts = Counter(label.class_name for image in images for label in objects(image))
    names, truth = [name for name, _ in counts.most_common()], {image.name: image for image in images}
    unaided = [User(Folder(scratch / way, images), names, clicks=way != WAYS[0]) for way in WAYS[:2]]
    folder, learner = Folder(scratch / WAYS[2], images), Learner()

    def find_more(name: str, label: Label) -> list[Proposal]:
        image = folder.dataset.image(name)
        found = Exemplar(image, label, learner.live.store(), learner.live.model).find(image)
        return merged(learner.worth_showing(found, image), learner.proposals(image))

    user = User(folder, names, clicks=True, guess=learner.predictions.guess_class, find_more=find_more)
    order = folder.dataset.natural_order
    route = Route(learner.next_images)
    route.show(order[0])
    while shown := route.on_show:
        learner.see(folder.dataset, names, order, shown)
        catch_up(learner, seconds)
        if route.shape.tiles == 1 and suits_sheets(folder.dataset.images, *SHEET_ROOM):
            user.actions[Action.OTHER] += 1  # V, which the window now suggests
            route.reshape(sheet_shape(folder.dataset.images, *SHEET_ROOM), shown[0])
            continue
        photos = [Photo(truth[name]) for name in shown]
        user.label([Task(folder, e, learner.proposals(folder.dataset.image(e.name))) for e in photos])
        for other in unaided:
            for photo in photos:
                other.label([Task(other.folder, photo)])
        learner.see(folder.dataset, names, order, shown)
        if not route.go_on():
            break
    assert unaided[0].actions[Action.FINISH] == len(images)
    return [*unaided, user]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, metavar="SET")
    parser.add_argument("--images", type=int, default=60, metavar="N")
    parser.add_argument("--skip", type=int, default=0, metavar="N", help="pass over N images, for tuning")
    parser.add_argument("--threads", type=int, default=THREADS, metavar="N")
    arguments = parser.parse_args()
    set_thread_count(arguments.threads)
    prepare_weights(ALL_WEIGHTS, None)
    files = [weights.file for weights in ALL_WEIGHTS]
    columns = "set", "way", "right proposals", *Action, "all", "share of by hand", "the same, without F"
    say(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    seconds: Seconds = defaultdict(list)
    shares = []
    for name in arguments.sets:
        images = shuffled(open_dataset(SHARED / "data" / name).split("trainval"))
        with cold_cache() as scratch:
            for weights, file in zip(ALL_WEIGHTS, files, strict=True):
                weights.keep_if_genuine(file)
            users = label_set(images[arguments.skip :][: arguments.images], scratch, seconds)
        totals = np.array([(e.actions.total(), e.actions.total() - e.actions[Action.FINISH]) for e in users])
        for way, user, total in zip(WAYS, users, totals, strict=True):
            counts = user.accepted, *(user.actions[kind] for kind in Action), total[0]
            cells = name, way, *map(str, counts), *(f"{share:.2f}" for share in total / totals[0])
            say(f"| {' | '.join(cells)} |")
        shares.append(totals[-1] / totals[0])
    say("The mean share with all aids: {:.2f}, and without F {:.2f}".format(*np.mean(shares, axis=0)))
    for kind, times in seconds.items():
        median, slow = np.percentile(times, [50, 90])
        say(f"{kind}: median {median:.1f} s, 90th percentile {slow:.1f} s")
    say(f"{time.process_time():.0f} processor-seconds in all")


if __name__ == "__main__":
    main()
