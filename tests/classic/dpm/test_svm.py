import numpy as np
import pytest
from scipy.optimize import minimize

from hdpm_core.base.errors import Stopped
from hdpm_core.solvers import svm
from hdpm_core.solvers.svm import Examples, Weights

COUNT = 80


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(COUNT) < 25, 1.0, -1.0)
    cells = (rng.integers(-60, 60, (COUNT, 32)) + 8 * labels[:, None]).astype(np.int8)
    # The first extra wants a negative weight, which its bound forbids.
    extras = np.column_stack([-labels + rng.normal(size=COUNT), np.ones(COUNT), rng.normal(size=COUNT)])
    return svm.SvmProblem(
        Examples(cells, extras.astype(np.float32)),
        labels,
        costs=np.where(labels > 0, 0.2, 0.1),
        prior=Weights(np.zeros(32, np.float32), np.array([0, -0.5, 0], np.float32)),
        squared_steps=rng.uniform(0.005, 0.02, 32).astype(np.float32) ** 2,
        lowest_extras=np.array([0.05, -np.inf, -np.inf], np.float32),
    )


def solve(problem, alphas=None, check=lambda: None):
    return svm.solve(problem, np.zeros(COUNT) if alphas is None else alphas, np.random.default_rng(0), check)


def slow_optimum(problem):
    """The primal as a quadratic programme in the weights and the slacks."""
    features = np.column_stack(
        [problem.examples.cells * np.sqrt(problem.squared_steps), problem.examples.extras]
    )
    prior, size = np.concatenate(problem.prior), features.shape[1]
    margins = np.column_stack([features * problem.labels[:, None], np.eye(COUNT)])
    return minimize(
        lambda v: ((v[:size] - prior) ** 2).sum() / 2 + problem.costs @ v[size:],
        np.ones(size + COUNT),
        jac=lambda v: np.concatenate([v[:size] - prior, problem.costs]),
        bounds=[(low, None) for low in [-np.inf] * 32 + problem.lowest_extras.tolist() + [0] * COUNT],
        constraints={"type": "ineq", "fun": lambda v: margins @ v - 1, "jac": lambda v: margins},
        method="SLSQP",
        options={"maxiter": 500},
    ).fun


def test_the_solver_reaches_the_optimum_within_its_bounds(problem):
    solution = solve(problem)
    assert 0.999 <= (solution.squared_norm / 2 + solution.loss) / slow_optimum(problem) <= 1.03
    assert solution.weights.extras[0] == pytest.approx(0.05)
    cells, extras = problem.examples
    expected = cells @ solution.weights.cells + extras @ solution.weights.extras
    np.testing.assert_allclose(solution.scores, expected, atol=1e-4)


def test_a_warm_start_from_the_solution_has_nothing_to_do(problem):
    alphas = solve(problem).alphas
    np.testing.assert_array_equal(solve(problem, alphas).alphas, alphas)


def test_the_solver_can_be_stopped(problem):
    def stop():
        raise Stopped

    with pytest.raises(Stopped):
        solve(problem, check=stop)
