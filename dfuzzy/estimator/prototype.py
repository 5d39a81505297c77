"""Models with a given number of prototypes: their starts and restarts."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.base import Model
from dfuzzy.fitting.problem import Effort, Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.solver import Solution
from dfuzzy.io.assembly import aligned_column
from dfuzzy.io.table import Table
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Job, Procedure, Sums, together

MAX_CLUSTERS = 10_000
_SEEDINGS = ("auto", "k-means++", "random")


@dataclass(kw_only=True, repr=False, eq=False)
class PrototypeModel(Model):
    """A model that moves `n_clusters` prototypes to a fixed point."""

    n_clusters: int = field(default=8, kw_only=False)
    init: Any = "auto"
    n_init: int = 1
    accelerate: bool = True

    _finalists: ClassVar[int] = 1  # rival seeds, at most, that go on to all the rows

    @abstractmethod
    def _descend(self, problem: Problem, centers: np.ndarray, m: float) -> Procedure[Solution]:
        """Fit from one set of starting centres."""

    def _seed_rule(self, m: float) -> Rule:
        """The rule that chooses among rival seeds."""
        return Rule(m=m)

    def _fuzzifier(self, problem: Problem, seeds: np.ndarray) -> tuple[float, np.ndarray]:
        """The m to fit with; and `seeds`, or better centres if choosing m found some."""
        return 1.0, seeds

    def _solve(self, problem: Problem) -> Procedure[Solution]:
        if self._keeps_order():
            # Seeding also refuses data with too few distinct rows.
            m, _ = self._fuzzifier(problem, (yield from problem.seeds("random"))[0])
            centers = yield from self._given_centers(problem, m)
            problem.start_is_given = True
            return (yield from self._descend(problem, centers, m))
        restarts = []
        for restart in range(self.n_init):
            restarts.append((yield from problem.seeds(self.init, restart)))
        m, restarts[0][0] = self._fuzzifier(problem, restarts[0][0])
        rule, most = self._seed_rule(m), self._finalists
        starts = [x for rivals in restarts for x in problem.best_starts(rule, rivals)[:most]]
        solutions = yield from together([self._descend(problem, start, m) for start in starts])
        return min(solutions, key=lambda solution: solution.history[-1])

    def _given_centers(self, problem: Problem, m: float) -> Procedure[np.ndarray]:
        if self._starts_from_centers(self.n_features_in_):
            return self._scaling.to_scaled(np.asarray(self.init, np.float64))
        (found,) = yield [_MembershipMeans(self.n_clusters, m)]
        parts = [(found[f"moment{i}"], found[f"mass{i}"]) for i in range(self.n_clusters)]
        if not all(mass.all() for _, mass in parts):
            raise ValueError("init gives some cluster no membership; each needs a row")
        return np.vstack([moment / mass for moment, mass in parts])

    def _starts_from_centers(self, n_features: int) -> bool:
        return bool(np.shape(self.init) == (self.n_clusters, n_features))

    def _start_columns(self, table: Table) -> Mapping[str, Any]:
        if not self._keeps_order():
            return {}
        if self._starts_from_centers(table.schema.n_features):
            finite = np.isfinite(np.asarray(self.init, np.float64)).all()
            checks.require("init", self.init, bool(finite), "finite")
            return {}
        shape = np.shape(self.init)
        if shape != (*table.sample_shape, self.n_clusters):
            raise ValueError(
                f"init must be centres of shape {(self.n_clusters, table.schema.n_features)} or "
                f"memberships of shape {(*table.sample_shape, self.n_clusters)}, got {shape}"
            )
        matrix = self.init if hasattr(self.init, "numblocks") else np.asarray(self.init)
        return {
            f"init[{i}]": aligned_column("init", matrix[..., i], table)
            for i in range(self.n_clusters)
        }

    @property
    def _effort(self) -> Effort:
        return Effort(self.max_iter, self.tol, self.accelerate)

    @property
    def _scouts(self) -> bool:
        """Whether the first pass may change the start, for a group that the sample missed."""
        return not self._keeps_order() and self.init == "auto"

    def _keeps_order(self) -> bool:
        return not isinstance(self.init, str)

    def _expected_clusters(self) -> int:
        return self.n_clusters

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.count("n_clusters", self.n_clusters, MAX_CLUSTERS)
        checks.count("n_init", self.n_init, 1000)
        is_flag = isinstance(self.accelerate, bool | np.bool_)
        checks.require("accelerate", self.accelerate, is_flag, "True or False")
        if self._keeps_order():
            checks.require("n_init", self.n_init, self.n_init == 1, "1 when init is an array")
        else:
            checks.one_of("init", self.init, _SEEDINGS)


@dataclass(frozen=True)
class _MembershipMeans(Job):
    """The sums behind the centres of a given membership matrix."""

    n_clusters: int
    m: float

    def bind(self, sweep: Sweep) -> Sums:
        result: Sums = {}
        for i in range(self.n_clusters):
            pull = rules.raised(sweep, sweep.column(f"init[{i}]"), self.m)
            means = sums.mean_sums(sweep, rules.product(sweep, pull, sweep.weights))
            result |= {f"{name}{i}": array for name, array in means.items()}
        return result
