"""Conditional, or context-based, fuzzy c-means (Pedrycz 1996)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import clone

from dfuzzy.estimator.base import fit_together
from dfuzzy.models.minkowski import MinkowskiCMeans


@dataclass(kw_only=True, repr=False, eq=False)
class ConditionalCMeans(MinkowskiCMeans):
    """Fuzzy c-means within a context: a row's memberships sum to its context value.

    Every method that takes X also takes `context=`, with a number from 0 to 1 for each row: an
    array aligned with X, or the name of a variable or column. None means 1. A row whose context
    is 0 gets the label -1. `dfuzzy.contexts` makes a context from any variable.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
    p, power
        As for `MinkowskiCMeans`.

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    aligned_inputs = ("context",)

    def fit_contexts(
        self,
        X: Any,
        contexts: Mapping[Any, Any] | Sequence[Any],
        sample_weight: Any = None,
        mask: Any = None,
    ) -> dict[Any, Self] | list[Self]:
        """Fit a copy of this model in each context, all in shared passes.

        A mapping of contexts gives a dict of models with the same keys, and a list gives a list.
        """
        given = list(contexts.values() if isinstance(contexts, Mapping) else contexts)
        if not given:
            raise ValueError("contexts is empty; give at least one")
        models = [clone(self) for _ in given]
        columns = {f"context[{k}]": 1.0 if f is None else f for k, f in enumerate(given)}
        fit_together(models, X, sample_weight, columns | {"mask": mask}, list(columns))
        return dict(zip(contexts, models, strict=True)) if isinstance(contexts, Mapping) else models
