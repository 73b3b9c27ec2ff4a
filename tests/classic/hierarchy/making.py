"""Made-up validation images and fits."""

import numpy as np

from hdpm_core.classic.dpm.training.ablation import SAMPLE_LOG_RECORD
from hdpm_core.classic.hierarchy.training_set import TrainingImage
from hdpm_core.classic.hierarchy.validation import Validation
from hdpm_core.classic.tree import VALIDATION_RECORD, WindowFit
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.model.tree import Node, Tree

OBJECT, BACKGROUND = (0, 0, 50, 50), (100, 100, 150, 150)
EVEN = Calibration(1, 0)  # a margin of 0 is as likely right as wrong


def validation_of(image_count):
    truth = GroundTruth(np.array([OBJECT], float), np.zeros(1, bool))
    return Validation([TrainingImage(None, None, truth, True)] * image_count, 0.5)


def fit(hits=(), false_positives=(), margins=(), found=None, sample_log=()):
    rows = [(image, OBJECT, 1, 1) for image in hits] + [
        (image, BACKGROUND, 2, 2) for image in false_positives
    ]
    detections = np.array(sorted(rows, key=lambda row: (row[0], -row[2])), VALIDATION_RECORD)
    margins = np.array(margins, np.float32)
    found = margins if found is None else np.array(found, np.float32)
    log = np.array(list(sample_log), SAMPLE_LOG_RECORD)
    return WindowFit(
        validation_ap=0,
        calibration=EVEN,
        margin_calibration=EVEN,
        found_margins=found,
        fitted_margins=margins,
        sample_log=log,
        dpm=None,
        detections=detections,
    )


def tree_of(fits, samples=()):
    members = tuple(range(len(samples)))
    return Tree("thing", tuple(samples), {name: Node(name, members, True, one) for name, one in fits.items()})
