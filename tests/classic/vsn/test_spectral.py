import numpy as np
import pytest
from scipy.stats import rankdata, special_ortho_group

from hdpm_core.classic.vsn.network import SPECTRAL_LIMIT, SimilarityNetwork
from hdpm_core.classic.vsn.spectral import align, rank_distances, scaled_affinity


def planted(sizes):
    """A network of shuffled groups that match better within than between, and those groups."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    affinity = rng.integers(5, 35, (len(labels), len(labels))) + 25 * (labels[:, None] == labels)
    np.fill_diagonal(affinity, 80)
    groups = [np.flatnonzero(labels == label).tolist() for label in range(len(sizes))]
    return SimilarityNetwork(affinity.astype(np.uint8)), groups


def test_distances_come_from_ranks_with_ties_averaged():
    affinity = np.random.default_rng(0).integers(0, 5, (12, 12))
    one_way = 12 / rankdata(affinity, axis=1)
    np.testing.assert_allclose(rank_distances(affinity), (one_way + one_way.T) / 2)


def test_weights_are_scaled_by_the_tenth_neighbours():
    places = np.arange(30.0)
    weights = scaled_affinity(np.abs(places[:, None] - places))
    assert weights[0, 15] == pytest.approx(np.exp(-(15**2) / (10 * 5)))
    assert not weights.diagonal().any()


def test_alignment_undoes_a_rotation():
    on_axes = np.eye(4).repeat(5, axis=0)
    aligned, cost = align(on_axes @ special_ortho_group.rvs(4, random_state=0))
    assert cost == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(np.abs(aligned).max(axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("sizes", [(40, 25), (60, 30, 20), (90, 34, 30, 26), (SPECTRAL_LIMIT, 300, 200)])
def test_planted_groups_and_their_number_are_recovered_largest_first(sizes):
    network, groups = planted(sizes)
    assert [sorted(group) for group in network.cluster(range(sum(sizes)))] == groups


def test_many_groups_come_apart_over_two_levels():
    network, groups = planted((29, 28, 27, 26, 25, 24))
    found = [part for group in network.cluster(range(159)) for part in network.cluster(group)]
    assert sorted(map(sorted, found)) == sorted(groups)


def test_a_subset_is_grouped_under_its_own_indices_in_any_order():
    network, (first, _, third) = planted((40, 35, 30))
    found = network.cluster(third + first)
    assert [sorted(group) for group in found] == [first, third]
    assert found == network.cluster(first[::-1] + third)


@pytest.mark.parametrize("count", [0, 1, 2, 31])
def test_too_few_boxes_stay_together(count):
    network, _ = planted((20, 20))
    assert [sorted(group) for group in network.cluster(range(count))] == [list(range(count))]


def test_the_box_most_like_the_other_members_comes_first():
    affinity = np.array([[80, 9, 1, 70], [9, 10, 8, 0], [1, 8, 80, 0], [70, 0, 0, 80]], np.uint8)
    network = SimilarityNetwork(affinity.copy())
    assert network.typical_first([2, 0, 1]) == [1, 0, 2]
    np.testing.assert_array_equal(network.affinity, affinity)
