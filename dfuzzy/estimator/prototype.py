"""Models with a given number of prototypes."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.base import Model
from dfuzzy.fitting import diagnostics
from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.fuzzifier import choose_m
from dfuzzy.fitting.pipeline import solve_prototypes
from dfuzzy.fitting.policy import MOST_COSTED
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.solver import Solution
from dfuzzy.fitting.starts import Settings, Setup, seed
from dfuzzy.io.assembly import aligned_column
from dfuzzy.io.table import Table
from dfuzzy.runtime.jobs import Procedure, drive

_SEEDINGS = ("auto", "k-means++", "random")


@dataclass(kw_only=True, repr=False, eq=False)
class PrototypeModel(Model):
    """A model that moves `n_clusters` prototypes to a fixed point.

    One that declares the parameters `m` or `noise` has them checked, chosen and applied.
    """

    n_clusters: int = field(default=8, kw_only=False)
    init: Any = "auto"
    n_init: int = 1
    accelerate: bool = True

    @property
    def most_clusters(self) -> int:
        """How many clusters it can fit."""
        return MOST_COSTED

    @abstractmethod
    def formulate(self, setup: Setup) -> Problem | Procedure[Problem]:
        """The rule to iterate, and the states to start from. It may yield the jobs of passes."""

    def settings(self) -> Settings:
        """The parameters that the stages of a fit go by."""
        names = "n_clusters", "init", "n_init", "max_iter", "tol", "accelerate", "m", "noise"
        return Settings(**{name: getattr(self, name) for name in names if hasattr(self, name)})

    def remedy(self, overview: Overview, fitted: Fitted) -> str:
        """Why the clusters are not distinct, and what to do."""
        settings, m = self.settings(), fitted.rule.membership.m
        if settings.m not in ("auto", 1):
            small, automatic = overview.in_miniature(), replace(settings, m="auto", n_init=1)
            setup = drive(seed(small, replace(automatic, init="auto")), small.coreset.run)
            if (safe := choose_m(setup, self.formulate).m) < m:
                return f'm={m:.4g} is too high for this data; use m={safe:.4g}, or m="auto"'
        return "this model finds fewer groups from this start; try fewer clusters or another init"

    def solve(self, overview: Overview) -> Procedure[Solution]:
        return solve_prototypes(overview, self.settings(), self.formulate)

    def diagnose(self, overview: Overview, fitted: Fitted) -> list[Diagnostic]:
        partition = diagnostics.Partition(overview, fitted)
        found = diagnostics.unfinished(fitted, self.max_iter, self.tol)
        if symptom := diagnostics.collapse(partition):
            found.append(Diagnostic("collapse", f"{symptom}: {self.remedy(overview, fitted)}"))
        takes_noise = getattr(self, "noise", "") is None
        remedy = 'set noise="auto"' if takes_noise else "leave them out, or use fewer clusters"
        return found + diagnostics.in_the_data(partition, remedy)

    def state_shape(self, n_features: int) -> tuple[int, int]:
        return self.n_clusters, n_features

    def with_start(self, table: Table) -> Table:
        if isinstance(self.init, str):
            return table
        shape, centers = np.shape(self.init), (self.n_clusters, table.schema.n_features)
        if shape == centers:
            finite = np.isfinite(np.asarray(self.init, np.float64)).all()
            checks.require("init", self.init, bool(finite), "finite")
            return table
        if shape != (*table.sample_shape, self.n_clusters):
            raise ValueError(
                f"init must be centres of shape {centers} or memberships of shape "
                f"{(*table.sample_shape, self.n_clusters)}, got {shape}"
            )
        matrix = self.init if hasattr(self.init, "numblocks") else np.asarray(self.init)
        shares = {
            f"init[{i}]": aligned_column("init", matrix[..., i], table)
            for i in range(self.n_clusters)
        }
        return replace(table, columns={**table.columns, **shares})

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.count("n_clusters", self.n_clusters, self.most_clusters)
        checks.count("n_init", self.n_init, 1000)
        is_flag = isinstance(self.accelerate, bool | np.bool_)
        checks.require("accelerate", self.accelerate, is_flag, "True or False")
        if isinstance(self.init, str):
            checks.one_of("init", self.init, _SEEDINGS)
        else:
            checks.require("n_init", self.n_init, self.n_init == 1, "1 when init is an array")
        checks.above("m", getattr(self, "m", "auto"), 1, or_be=("auto", "schwaemmle"))
        checks.above("noise", getattr(self, "noise", None), 0, or_be=("auto", None))
