"""The grey wolf optimiser and the constrained bee colony, as minimisers and as classifiers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from niapy.algorithms import Algorithm
from niapy.algorithms.basic import GreyWolfOptimizer
from niapy.problems import Problem
from niapy.task import Task
from sklearn.cluster import KMeans
from sklearn.utils.validation import check_is_fitted, validate_data

from threatsift._util.arrays import Array, sigmoid
from threatsift.learning.binary import BinaryClassifier
from threatsift.models.scorers import measure_class_distances

WOLVES, ITERATIONS = 20, 150
BEES, CYCLES, LIMIT = 30, 100, 30
# Deb's rules as one number: feasible beats infeasible, and then the lower cost or the lower violation wins.
INFEASIBLE = 1e6
# How far a lone prototype may move from its start, as a share of each feature's range. Several move less.
_REACH = 0.5
# A sample that is a tenth nearer to its own class than to the other counts as about a quarter of an error.
_SHARPNESS = 20


class ConstrainedBeeColony(Algorithm):  # type: ignore[misc]
    """Karaboga and Akay's form. NiaPy's colony changes one coordinate at a time, and knows no constraints."""

    def __init__(self, modification_rate: float = 0.8, **options: Any) -> None:
        super().__init__(population_size=BEES, **options)
        self.modification_rate = modification_rate

    def run_iteration(
        self, task: Task, sources: Array, costs: Array, best: Array, best_cost: float, **params: Any
    ) -> tuple[Array, Array, Array, float, dict[str, Any]]:
        """Run one cycle of employed bees, onlookers and a scout. NiaPy calls this."""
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
        chances = compute_onlooker_chances(costs)
        for onlooker in self.rng.choice(len(sources), len(sources), p=chances / chances.sum()):
            visit(onlooker)
        best, best_cost = self.get_best(sources, costs, best, best_cost)
        exhausted = failures.argmax()
        if failures[exhausted] > LIMIT:
            sources[exhausted] = self.uniform(task.lower, task.upper)
            costs[exhausted], failures[exhausted] = task.eval(sources[exhausted]), 0
        return sources, costs, best, best_cost, {"failures": failures}


def compute_onlooker_chances(costs: Array) -> Array:
    """Rate feasible sources from 0.5 to 1 by fitness, and the others from 0 to 0.5 by violation."""
    feasible = costs < INFEASIBLE
    fitness, violations = feasible / (1 + costs), ~feasible * (costs - INFEASIBLE)
    by_fitness, by_violation = (values / max(values.sum(), 1e-12) for values in (fitness, violations))
    return np.where(feasible, 0.5 + 0.5 * by_fitness, 0.5 * (1 - by_violation))


def minimise(
    swarm: str, cost: Callable[[Array], float], lower: Array, upper: Array, seed: int = 0, effort: float = 1
) -> tuple[Array, list[float]]:
    """Return the best position, and the best cost after each iteration. `effort` scales the paper's iterations."""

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
    """A sample takes the class of the nearest prototype. They start as each class's k-means, and `swarm` moves them.

    The fitness `distance` is the mean distance from a sample to its own class, which describes the classes but does
    not part them. `margin` weighs that against the distance to the other class, as learning vector quantisation does.
    The colony must keep the false alarms on the training samples within `false_alarms`, and to that end it also
    searches for a handicap: a length that is added to every distance from the malicious class.
    """

    def __init__(
        self,
        swarm: str | None = "gwo",
        false_alarms: float = 0.05,
        random_state: int = 0,
        prototypes: int = 16,
        fitness: str = "margin",
    ) -> None:
        self.swarm = swarm
        self.false_alarms = false_alarms
        self.random_state = random_state
        self.prototypes = prototypes
        self.fitness = fitness

    def fit(self, X: Array, y: Array) -> Self:
        """Place the prototypes for these rows and labels, and return the classifier."""
        if self.swarm not in ("gwo", "abc", None):
            raise ValueError(f"there is no swarm {self.swarm!r}; choose gwo, abc or None")
        if self.fitness not in ("margin", "distance"):
            raise ValueError(f"there is no fitness {self.fitness!r}; choose margin or distance")
        rows, y = validate_data(self, X, y, dtype=np.float64)
        labels = self._fit_classes(y)
        classes = rows[labels == 0], rows[labels == 1]
        # With few distinct rows to a prototype, a stored model would give the rows away.
        count = min(self.prototypes, *(len(np.unique(own, axis=0)) // 10 or 1 for own in classes))
        clusters = KMeans(count, n_init=1, random_state=self.random_state)
        self.prototypes_ = np.concatenate([clusters.fit(own).cluster_centers_ for own in classes])
        self.handicap_ = 0.0
        if self.swarm:
            self._search(self.swarm, rows, labels.astype(bool))
        return self

    def _search(self, swarm: str, rows: Array, malicious: Array) -> None:
        """Let the swarm move the prototypes. A position holds each one's move, and last the colony's handicap."""
        start = self.prototypes_
        reach = _REACH * np.ptp(rows, axis=0) / np.sqrt(len(start) / 2)

        def decode(position: Array) -> tuple[Array, float]:
            handicap = abs(position[-1]) * np.linalg.norm(reach) if swarm == "abc" else 0
            return start + reach * position[:-1].reshape(start.shape), float(handicap)

        def compute_cost(position: Array) -> float:
            to_benign, to_malicious = measure_class_distances(rows, *decode(position))
            if swarm == "abc" and (excess := np.mean((to_malicious <= to_benign)[~malicious]) - self.false_alarms) > 0:
                return float(INFEASIBLE + excess)
            own, other = np.where(malicious, [to_malicious, to_benign], [to_benign, to_malicious])
            if self.fitness == "distance":
                return float(own.mean())
            return float(sigmoid(_SHARPNESS * (own - other) / (own + other + 1e-12)).mean())

        bound = np.ones(start.size + 1)
        best, self.convergence_ = minimise(swarm, compute_cost, -bound, bound, self.random_state)
        self.prototypes_, self.handicap_ = decode(best)

    def predict_proba(self, X: Array) -> Array:
        """Return the probability of each class for each row."""
        check_is_fitted(self)
        to_benign, to_malicious = measure_class_distances(
            validate_data(self, X, reset=False), self.prototypes_, self.handicap_
        )
        scores = sigmoid(to_benign - to_malicious)
        return np.stack([1 - scores, scores], axis=1)
