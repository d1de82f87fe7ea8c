"""The two optimisers."""

import numpy as np
import pytest

from threatsift.learning.swarm import INFEASIBLE, PrototypeClassifier, minimise, onlooker_chances


@pytest.mark.parametrize(("swarm", "iterations"), [("gwo", 150), ("abc", 100)])
def test_a_swarm_finds_the_minimum_in_the_papers_iterations(swarm, iterations):
    best, costs = minimise(swarm, lambda position: np.square(position - 0.3).sum(), np.zeros(4), np.ones(4))
    assert best == pytest.approx([0.3] * 4, abs=0.02)
    assert len(costs) == iterations and costs == sorted(costs, reverse=True)


def test_onlookers_prefer_feasible_sources_and_small_violations():
    chances = onlooker_chances(np.array([1, 3, INFEASIBLE + 0.1, INFEASIBLE + 0.4]))
    assert 1 >= chances[0] > chances[1] >= 0.5 >= chances[2] > chances[3] >= 0


def test_only_the_colony_keeps_its_cap_on_false_alarms():
    labels = np.arange(400) % 2
    rows = np.random.default_rng(0).normal(labels[:, None], 1, (400, 2))
    alarms = {swarm: PrototypeClassifier(swarm).fit(rows, labels).predict(rows[::2]).mean() for swarm in ("gwo", "abc")}
    assert 0 < alarms["abc"] <= 0.05 < alarms["gwo"]
