from types import SimpleNamespace

import numpy as np
import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.hierarchy.fitting import memorised_share
from hdpm_core.classic.hierarchy.splitting import Splitter
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Node, Sample
from tests.classic.hierarchy.making import fit


def children(node_id, found, missed, max_depth=8):
    samples = [Sample("", None, True, "", None, held_out=False)] * (found + missed)
    node = Node(node_id, tuple(range(len(samples))), True, fit(margins=[0.1] * found + [-0.1] * missed))
    return Splitter(
        SimpleNamespace(samples=samples), Settings(features="hog", max_depth=max_depth), Monitor()
    ).children(node, None)


def test_the_bootstrap_parts_the_found_from_the_missed_and_trains_from_sixteen():
    head, tail = children("root.head.1", 16, 15)
    assert (head.id, head.members, head.trainable) == ("root.head.1.head", tuple(range(16)), True)
    assert (tail.id, tail.members, tail.trainable) == ("root.head.1.tail", tuple(range(16, 31)), False)


@pytest.mark.parametrize(("found", "missed"), [(40, 0), (0, 40), (38, 2)])
def test_a_split_that_would_repeat_its_node_is_not_made(found, missed):
    assert children("root.head.1", found, missed) == []


def test_growth_ends_at_the_depth_limit():
    assert children("root.head.1", 20, 20, max_depth=3) == []


def test_held_out_members_measure_what_training_memorised():
    held_out = np.arange(4000) < 2000
    influences = np.where(held_out, 0, 0.5)
    assert memorised_share(0.8 * influences - 1, influences, held_out) == pytest.approx(0.8, abs=0.01)
