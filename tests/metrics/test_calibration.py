import numpy as np
import pytest

from hdpm_core.metrics.calibration import MIN_SLOPE, Calibration

MARGINS = np.linspace(-1, 1, 200)


def test_plenty_of_data_recovers_the_true_curve():
    rng = np.random.default_rng(0)
    margins = rng.uniform(-1.5, 1.5, 20_000)
    hits = rng.random(len(margins)) < 1 / (1 + np.exp(-(2.5 * margins - 0.7)))
    fitted = Calibration.fit(margins, hits)
    assert (fitted.slope, fitted.intercept) == pytest.approx((2.5, -0.7), abs=0.1)


def test_no_data_gives_the_prior():
    prior = Calibration(3.0, -1.0)
    assert Calibration.fit(np.empty(0), np.empty(0, bool), prior) == prior


@pytest.mark.parametrize(("hit", "low", "high"), [(False, 0, 0.05), (True, 0.95, 1)])
def test_one_outcome_alone_gives_a_rising_curve_near_that_outcome(hit, low, high):
    fitted = Calibration.fit(MARGINS, np.full(len(MARGINS), hit))
    assert fitted.slope > 0
    assert low < fitted.probability(0.0) < high


def test_separable_data_gives_a_finite_slope_through_the_gap():
    fitted = Calibration.fit(MARGINS, MARGINS > 0.2)
    assert 4 < fitted.slope < 20
    assert fitted.margin(0.5) == pytest.approx(0.2, abs=0.05)


def test_a_detector_worse_than_chance_keeps_its_order_and_its_hit_rate():
    hits = MARGINS < -0.5
    fitted = Calibration.fit(MARGINS, hits)
    assert fitted.slope == MIN_SLOPE
    assert fitted.probability(MARGINS).mean() == pytest.approx(hits.mean(), abs=0.02)


def test_margin_inverts_probability_and_extremes_stay_finite():
    curve = Calibration(3.0, 1.0)
    assert curve.margin(curve.probability(-0.4)) == pytest.approx(-0.4)
    assert np.isfinite([curve.margin(0), curve.margin(1)]).all()
    assert curve.probability(np.array([-np.inf, -1e6, 1e6])).tolist() == [0, 0, 1]
