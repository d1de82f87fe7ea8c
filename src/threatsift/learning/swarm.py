"""The grey wolf optimiser and the constrained bee colony, as classifiers and as minimisers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from niapy.algorithms import Algorithm
from niapy.algorithms.basic import GreyWolfOptimizer
from niapy.problems import Problem
from niapy.task import Task
from sklearn.utils.validation import check_is_fitted, validate_data

from threatsift._util.arrays import Array, sigmoid, squared_distances
from threatsift.learning.binary import BinaryClassifier

WOLVES, ITERATIONS = 20, 150
BEES, CYCLES, LIMIT = 30, 100, 30
# Deb's rules as one number: feasible beats infeasible, and then the lower cost or the lower violation wins.
INFEASIBLE = 1e6


class ConstrainedBeeColony(Algorithm):  # type: ignore[misc]
    """Karaboga and Akay's form. NiaPy's colony changes one coordinate at a time, and knows no constraints."""

    def __init__(self, modification_rate: float = 0.8, **options: Any) -> None:
        super().__init__(population_size=BEES, **options)
        self.modification_rate = modification_rate

    def run_iteration(
        self, task: Task, sources: Array, costs: Array, best: Array, best_cost: float, **params: Any
    ) -> tuple[Array, Array, Array, float, dict[str, Any]]:
        failures = params.get("failures", np.zeros(len(sources), int))

        def visit(source: int) -> None:
            other = (source + self.integers(1, len(sources))) % len(sources)
            changes = self.random(task.dimension) < self.modification_rate
            changes[self.integers(task.dimension)] = True
            move = changes * self.uniform(-1, 1, task.dimension) * (sources[source] - sources[other])
            candidate = task.repair(sources[source] + move, rng=self.rng)
            failures[source] += 1
            if (cost := task.eval(candidate)) < costs[source]:
                sources[source], costs[source], failures[source] = candidate, cost, 0

        for employed in range(len(sources)):
            visit(employed)
        chances = onlooker_chances(costs)
        for onlooker in self.rng.choice(len(sources), len(sources), p=chances / chances.sum()):
            visit(onlooker)
        best, best_cost = self.get_best(sources, costs, best, best_cost)
        if failures[exhausted := failures.argmax()] > LIMIT:
            sources[exhausted] = self.uniform(task.lower, task.upper)
            costs[exhausted], failures[exhausted] = task.eval(sources[exhausted]), 0
        return sources, costs, best, best_cost, {"failures": failures}


def onlooker_chances(costs: Array) -> Array:
    """From 0.5 to 1 by fitness for feasible sources, and from 0 to 0.5 by violation for the others."""
    feasible = costs < INFEASIBLE
    fitness, violations = feasible / (1 + costs), ~feasible * (costs - INFEASIBLE)
    by_fitness, by_violation = (values / max(values.sum(), 1e-12) for values in (fitness, violations))
    return np.where(feasible, 0.5 + 0.5 * by_fitness, 0.5 * (1 - by_violation))


def minimise(
    swarm: str, cost: Callable[[Array], float], lower: Array, upper: Array, seed: int = 0, effort: float = 1
) -> tuple[Array, list[float]]:
    """The best position, and the best cost after each iteration. `effort` scales the paper's iterations."""

    class Costs(Problem):  # type: ignore[misc]
        def _evaluate(self, position: Array) -> float:
            return cost(position)

    problem = Costs(len(lower), lower, upper)
    if swarm == "gwo":
        # NiaPy lowers `a` from 2 to 0 over the evaluations, so the budget must be given in those.
        task = Task(problem, max_evals=WOLVES * (round(effort * ITERATIONS) + 1))
        algorithm = GreyWolfOptimizer(population_size=WOLVES, seed=seed)
    else:
        task, algorithm = Task(problem, max_iters=round(effort * CYCLES)), ConstrainedBeeColony(seed=seed)
    return algorithm.run(task)[0], list(task.fitness_iters)


class PrototypeClassifier(BinaryClassifier):
    """A sample takes the class of the nearer prototype. `swarm` finds them; with None they are the class means.

    The colony must keep the false alarms on the training samples within `false_alarms`.
    """

    def __init__(self, swarm: str | None = "gwo", false_alarms: float = 0.05, random_state: int = 0) -> None:
        self.swarm = swarm
        self.false_alarms = false_alarms
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        if self.swarm not in ("gwo", "abc", None):
            raise ValueError(f"there is no swarm {self.swarm!r}; choose gwo, abc or None")
        rows, y = validate_data(self, X, y, dtype=np.float64)
        labels = self._fit_classes(y)
        benign, malicious = rows[labels == 0], rows[labels == 1]
        self.prototypes_ = np.stack([benign.mean(0), malicious.mean(0)])

        def cost(position: Array) -> float:
            prototypes = position.reshape(2, -1)
            from_benign = np.sqrt(squared_distances(benign, prototypes))
            excess = np.mean(from_benign[:, 1] <= from_benign[:, 0]) - self.false_alarms
            if self.swarm == "abc" and excess > 0:
                return float(INFEASIBLE + excess)
            return float(from_benign[:, 0].mean() + np.sqrt(squared_distances(malicious, prototypes[1:])).mean())

        if self.swarm:
            bounds = np.tile(rows.min(0), 2), np.tile(rows.max(0), 2)
            best, self.convergence_ = minimise(self.swarm, cost, *bounds, self.random_state)
            self.prototypes_ = best.reshape(2, -1)
        return self

    def predict_proba(self, X: Array) -> Array:
        check_is_fitted(self)
        distances = np.sqrt(squared_distances(validate_data(self, X, reset=False), self.prototypes_))
        scores = sigmoid(distances[:, 0] - distances[:, 1])
        return np.stack([1 - scores, scores], axis=1)
