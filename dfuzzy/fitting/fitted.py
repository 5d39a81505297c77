"""The record of a fitted model, which prediction, saving, selection and plots all take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dfuzzy.fitting.layers import Predictor
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.scaling import Scaling, Treatment
from dfuzzy.io.table import Schema, Table


class Diagnostic(NamedTuple):
    """Why a fit may be of no use, and what to do."""

    cause: str  # a key of docs/diagnostics.md
    message: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Fitted:
    """All that a fit found. Nothing in it is ever changed."""

    schema: Schema
    treatment: Treatment
    scaling: Scaling
    rule: Rule
    centers: np.ndarray  # in the data's units
    shapes: np.ndarray  # the rest of each cluster's line in the state, if any
    history: np.ndarray
    converged: bool
    objective: float
    sizes: np.ndarray
    n_noise: int
    n_samples: int
    n_skipped: int
    n_passes: int
    diagnostics: tuple[Diagnostic, ...] = ()
    fitted_with: Sequence[str] | None = None  # in models that take more inputs than X

    @cached_property
    def state(self) -> np.ndarray:
        """The rule's state."""
        return np.hstack([self.scaling.to_scaled(self.centers), self.shapes])

    @property
    def n_clusters(self) -> int:
        """How many clusters there are, beside any noise."""
        return len(self.centers)

    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes, less those that describe the features."""
        found = {
            "cluster_centers_": self.centers,
            "cluster_sizes_": self.sizes,
            "objective_": self.objective,
            "history_": self.history,
            "n_iter_": len(self.history),
            "n_passes_": self.n_passes,
            "converged_": self.converged,
            "n_samples_": self.n_samples,
            "n_skipped_": self.n_skipped,
            "noise_": self.rule.noise,
            "n_noise_": self.n_noise,
            "diagnostics_": dict(self.diagnostics),
            **({} if self.fitted_with is None else {"fitted_with_": list(self.fitted_with)}),
        }
        return (
            found
            | self.rule.membership.attributes()
            | self.rule.attributes(self.state, self.scaling)
        )

    def reordered(self, order: np.ndarray) -> "Fitted":
        """With the clusters renumbered."""
        lines = {name: getattr(self, name)[order] for name in ("centers", "shapes", "sizes")}
        return replace(self, rule=self.rule.reordered(order), **lines)

    def predictor(self, table: Table, names: Sequence[str] = ()) -> Predictor:
        """The model as it applies to a table, in a precision that suits both."""
        rule = replace(self.rule, context="context") if "context" in table.columns else self.rule
        size = np.abs(self.state[:, : table.width]).max()
        return Predictor(rule, self.state, self.treatment.scaled(table, self.scaling, size), names)
