import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from hdpm_core.solvers.logistic import logistic_regression, multinomial_regression


@pytest.mark.parametrize("outcomes", [1, 3])
def test_it_reaches_the_minimum_that_a_general_optimiser_finds(outcomes):
    rng = np.random.default_rng(outcomes)
    design, costs, offsets = 3 * rng.normal(size=(60, 4)), rng.random(60), rng.normal(size=(60, outcomes))
    targets, mean = rng.dirichlet(np.full(outcomes + 1, 0.2), 60), rng.normal(size=(4, outcomes))
    precision = np.eye(4) + 0.5

    def objective(flat):
        weights = flat.reshape(4, outcomes)
        logits = np.pad(design @ weights + offsets, ((0, 0), (1, 0)))
        prior = np.trace((weights - mean).T @ precision @ (weights - mean)) / 2
        return prior - (costs[:, None] * targets * log_softmax(logits, axis=1)).sum()

    weights = multinomial_regression(design, targets, precision, mean=mean, offsets=offsets, costs=costs)
    assert weights.ravel() == pytest.approx(minimize(objective, np.zeros(4 * outcomes)).x, abs=1e-4)


def test_an_intercept_gives_the_share_of_hits_and_no_data_gives_the_prior():
    hits, prior = np.arange(100) < 80, (np.array([-3.0]), np.array([1e-9]))
    assert logistic_regression(np.ones((100, 1)), 1.0, hits, *prior) == pytest.approx([np.log(4) - 1])
    assert logistic_regression(np.ones((0, 1)), 1.0, hits[:0], *prior) == pytest.approx([-3])
