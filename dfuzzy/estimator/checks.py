"""Checks of parameters, whose errors quote the rule and the value."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


def require(name: str, value: Any, holds: bool, rule: str) -> None:
    """Refuse a value that breaks a rule."""
    if not holds:
        raise ValueError(f"{name} must be {rule}, got {value!r}")


def is_number(value: Any) -> bool:
    """Whether a value is a finite real number."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def above(name: str, value: Any, low: float, *, or_be: Sequence[Any] = ()) -> None:
    """Require a number greater than `low`, or one of some special values."""
    special = isinstance(value, str | None) and value in or_be
    rule = " or ".join([f"a number greater than {low}", *map(repr, or_be)])
    require(name, value, special or (is_number(value) and value > low), rule)


def at_least(name: str, value: Any, low: float) -> None:
    """Require a number of at least `low`."""
    require(name, value, is_number(value) and value >= low, f"a number of at least {low}")


def count(name: str, value: Any, most: float = math.inf) -> None:
    """Require a whole number of at least 1."""
    holds = is_number(value) and isinstance(value, Integral) and 1 <= int(value) <= most
    rule = "of at least 1" if most == math.inf else f"from 1 to {most:,}"
    require(name, value, holds, f"a whole number {rule}")


def positive(name: str, value: Any, *shapes: tuple[int, ...], or_zero: bool = False) -> None:
    """Require an array of one of these shapes, whose numbers are all positive."""
    numbers = np.asarray(value, float)
    holds = bool(np.isfinite(numbers).all() and (numbers >= 0 if or_zero else numbers > 0).all())
    rule = f"positive, and of the shape {' or '.join(map(str, shapes))}"
    require(name, value, holds and np.shape(value) in shapes, rule)


def complete_rows(model: Any) -> None:
    """Refuse rows with gaps, for a model whose cost has no partial form."""
    if model.missing == "partial":
        raise ValueError(
            f'{type(model).__name__} has no distance for rows with gaps; use missing="skip", '
            "or FuzzyCMeans"
        )


def one_of(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Require one of some names."""
    holds = isinstance(value, str | None) and value in choices
    require(name, value, holds, f"one of {', '.join(map(repr, choices))}")
