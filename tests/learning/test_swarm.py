"""The two optimisers."""

import numpy as np
import pytest

from threatsift.learning.swarm import INFEASIBLE, PrototypeClassifier, compute_onlooker_chances, minimise


@pytest.mark.parametrize(("swarm", "iterations"), [("gwo", 150), ("abc", 100)])
def test_a_swarm_finds_the_minimum_in_the_papers_iterations(swarm, iterations):
    best, costs = minimise(swarm, lambda position: np.square(position - 0.3).sum(), np.zeros(4), np.ones(4))
    assert best == pytest.approx([0.3] * 4, abs=0.02)
    assert len(costs) == iterations and costs == sorted(costs, reverse=True)


def test_onlookers_prefer_feasible_sources_and_small_violations():
    chances = compute_onlooker_chances(np.array([1, 3, INFEASIBLE + 0.1, INFEASIBLE + 0.4]))
    assert 1 >= chances[0] > chances[1] >= 0.5 >= chances[2] > chances[3] >= 0


@pytest.mark.slow
def test_only_the_colony_keeps_its_cap_on_false_alarms():
    labels = np.arange(400) % 2
    rows = np.random.default_rng(0).normal(labels[:, None], 1, (400, 2))
    alarms = {swarm: PrototypeClassifier(swarm).fit(rows, labels).predict(rows[::2]).mean() for swarm in ("gwo", "abc")}
    assert 0 < alarms["abc"] <= 0.05 < alarms["gwo"]


@pytest.mark.slow
@pytest.mark.parametrize("swarm", ["gwo", "abc"])
def test_several_prototypes_part_classes_that_share_their_mean(swarm):
    rows = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    labels = rows.prod(1) > 0

    def accuracy(prototypes):
        model = PrototypeClassifier(swarm, prototypes=prototypes).fit(rows[:300], labels[:300])
        return model.score(rows[300:], labels[300:])

    assert accuracy(1) < 0.75 and accuracy(4) > 0.9


def test_the_margin_parts_classes_that_their_centres_do_not():
    """The boundary belongs beside the narrow class, not halfway between the two."""
    labels = np.arange(400) % 2
    rows = np.random.default_rng(0).uniform(labels, 1 + 20 * labels)[:, None]
    accuracy = {
        fitness: PrototypeClassifier(prototypes=1, fitness=fitness).fit(rows, labels).score(rows, labels)
        for fitness in ("distance", "margin")
    }
    assert accuracy["distance"] < 0.92 and accuracy["margin"] > 0.97
