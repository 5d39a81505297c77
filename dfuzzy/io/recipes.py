"""How a table's arrays come from a Dask DataFrame's partitions, so that results can too."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Recipe:
    """A function that takes one partition of each of some Dask collections."""

    function: Callable[..., Any]
    sources: tuple[Any, ...]

    @classmethod
    def joined(cls, function: Callable[..., Any], recipes: Sequence["Recipe"]) -> "Recipe":
        """A function of what several recipes make."""
        steps = [(recipe.function, len(recipe.sources)) for recipe in recipes]
        return cls(_Joined(function, steps), sum((recipe.sources for recipe in recipes), ()))


@dataclass(frozen=True, eq=False)
class _Joined:
    function: Callable[..., Any]
    steps: Sequence[tuple[Callable[..., Any], int]]

    def __call__(self, *parts: Any) -> Any:
        given = iter(parts)
        return self.function(*(step(*(next(given) for _ in range(n))) for step, n in self.steps))


def repeated(row: Any, rows: Sized) -> np.ndarray:
    """The same value, or values, for each of some rows."""
    return np.broadcast_to(row, (len(rows), *np.shape(row)))


def side_by_side(*arrays: np.ndarray) -> np.ndarray:
    """Arrays of (rows, columns) as one."""
    return np.hstack(arrays)
