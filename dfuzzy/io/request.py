"""What a caller asks of an input, and the checks of names that every kind of input shares."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dfuzzy.io.grid import Sizing
from dfuzzy.io.table import Schema


@dataclass(frozen=True)
class Derived:
    """A column that is a function of one of the input's variables or columns."""

    name: str
    function: Callable[[Any], Any]


@dataclass(frozen=True)
class Request:
    """How to read an input as a table."""

    sizing: Callable[[], Sizing]  # asked only if the input is lazy
    features: Any = None
    feature_dims: Any = None
    nodata: float | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)  # arrays, or names in the input
    expected: Schema | None = None  # a fitted model's features
    needs_lengths: bool = True  # whether chunks of unknown length must be counted
    reserved: Sequence[str] = ()  # variables with another use, which are no features
    value_bytes: Callable[[np.dtype], int] | None = None  # what a value will grow to, if it does

    @property
    def not_features(self) -> set[str]:
        """The variables or columns that serve as weights, contexts or spreads."""
        named = {source for source in self.columns.values() if isinstance(source, str)}
        return named | set(self.reserved)


def as_list(value: Any) -> list[Any]:
    """One name or several, as a list."""
    return [value] if isinstance(value, str) or np.isscalar(value) else list(value)


def listing(names: Iterable[Any], most: int = 12) -> str:
    """Names for a message."""
    quoted = [repr(name if isinstance(name, int) else str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more or "none"


def locate(wanted: Iterable[Any], available: Iterable[Any], kind: str) -> list[int]:
    """The position of each wanted name; the error names those that are missing."""
    names, wanted = [str(name) for name in available], [str(name) for name in wanted]
    if wanted == names:
        return list(range(len(names)))
    positions = {name: position for position, name in enumerate(names)}
    if missing := [name for name in wanted if name not in positions]:
        raise ValueError(f"the data has no {kind} {listing(missing)}; it has {listing(names)}")
    counts, asked = Counter(names), Counter(wanted)
    if twice := [name for name in asked if counts[name] > 1]:
        raise ValueError(f"the data has more than one {kind} {listing(twice)}; rename one")
    if twice := [name for name in asked if asked[name] > 1]:
        raise ValueError(
            f"{kind} {listing(twice)} is wanted more than once, and the data has one; give each "
            "feature a name of its own"
        )
    return [positions[name] for name in wanted]
