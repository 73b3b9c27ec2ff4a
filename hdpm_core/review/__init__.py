"""Which labels may be wrong or missing, and what correcting them has gained.

`gathering` asks the run's detector for its audit of the labels, once. `queue` ranks `suspects` from that as
the labels change, and runs no model. Its `checks` set the audit's findings against an image's present labels.

    queue = Queue(run, gather_evidence(run, dataset))
    for suspect in queue.ranked(dataset):
        print(suspect.image, suspect.kind, suspect.suspicion, suspect.box)  # a probability, and pixels

`outliers` ranks the boxes that training ablated or that no node finds, and needs only the tree. `comparison`
measures a run against the one that it started from.
"""
