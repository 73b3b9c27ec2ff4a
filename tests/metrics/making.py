from hdpm_core.metrics.average_precision import Matches
from hdpm_core.ops.detections import Detections


def matches_of(found, truths):
    """From each image's boxes and scores."""
    return Matches.of([Detections.of(*pair) for pair in found], truths)


def curve_of(found, truths):
    return matches_of(found, truths).curve
