import numpy as np
import pytest

from hdpm_core.classic.hierarchy.growth import default_threshold
from hdpm_core.metrics.average_precision import PrecisionRecall


@pytest.mark.parametrize(
    ("hits", "threshold"), [([1, 1, 0, 0], 0.6), ([0, 0, 0, 1], 0.2), ([0, 0, 0, 0], 0.3)]
)
def test_the_default_threshold_is_at_the_best_f1_but_never_near_zero(hits, threshold):
    curve = PrecisionRecall.of(np.array([0.9, 0.6, 0.01, 0.002]), np.array(hits, bool), positives=2)
    assert default_threshold(curve) == threshold
