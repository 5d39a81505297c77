"""Options that say what a variable or column is for, other than being a feature."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import click

import dfuzzy
from dfuzzy.cli import options

_SETS = {"triangular": 3, "trapezoidal": 4, "gaussian": 2}  # and their numbers of arguments


def fuzzy_set(text: str) -> tuple[str, list[float]] | tuple[()]:
    """A set's shape and its numbers, from SHAPE:A,B,...; nothing from an empty text."""
    if not text:
        return ()
    shape, _, numbers = text.partition(":")
    if _SETS.get(shape) != numbers.count(",") + 1:
        raise ValueError(
            "give triangular:START,PEAK,END or trapezoidal:START,LOW,HIGH,END or "
            f"gaussian:MEAN,DEVIATION; got {text!r}"
        )
    return shape, [float(number) for number in numbers.split(",")]


aligned_options = options.group(
    click.option(
        "--mask",
        metavar="FILE|NAME",
        help="Cluster only where this raster, variable or column is true or non-zero.",
    ),
    click.option("--context", metavar="NAME", help="conditional: the variable or column."),
    click.option(
        "--context-set",
        type=fuzzy_set,
        metavar="SHAPE:A,B,..",
        help="conditional: a triangular, trapezoidal or gaussian set to apply to --context.",
    ),
    click.option(
        "--spread", metavar="A,B", help="inclusion: the spreads' names, in the features' order."
    ),
)

fitting_options = options.group(
    click.option(
        "--exclude",
        type=options.names,
        metavar="A,B",
        help="Variables, columns or bands to leave out.",
    ),
    click.option("--weights", metavar="NAME", help="Variable or column with the rows' weights."),
    aligned_options,
)


@dataclass(frozen=True)
class Roles:
    """What those options were given."""

    context: str | None
    context_set: tuple[str, list[float]] | tuple[()] | None
    spread: str | None
    mask: str | None
    weights: str | None = None
    exclude: list[str | int] | None = None

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Roles":
        """Remove them from a command's options."""
        return cls(**{name: given.pop(name) for name in cls.__annotations__ if name in given})

    def keywords(self, model: Any) -> dict[str, Any]:
        """The keywords for a model's methods that take X."""
        from dfuzzy.io.request import Derived

        aligned: dict[str, Any] = {"context": self.context, "spread": self._spreads}
        if self.context_set:
            if not self.context:
                raise ValueError("--context-set needs --context, the variable that it applies to")
            aligned["context"] = Derived(self.context, partial(_apply, *self.context_set))
        aligned = {name: value for name, value in aligned.items() if value}
        options.refuse_others(aligned, model.aligned_inputs, type(model).__name__)
        return {"sample_weight": self.weights, "mask": self.mask or None, **aligned}

    def check_like_fit(self, model: Any) -> None:
        """Refuse to do without what the fit had, unless that is meant."""
        for name in getattr(model, "fitted_with_", ()):
            if getattr(self, name) is None and self.context != "":
                option = "--" + name.replace("_", "-")
                raise ValueError(
                    f'the model was fitted with {option}; give it here too, or {option} "" to do '
                    "without"
                )

    def leave_out(self, model: Any, X: Any) -> None:
        """Turn `--exclude` into the model's features."""
        from dfuzzy.io.read.excluding import features_without

        if self.exclude:
            reserved = [x for x in (self.weights, self.mask, self.context, *self._spreads) if x]
            request = model.request({}, None, reserved=reserved)
            model.features = features_without(X, self.exclude, request)

    @property
    def _spreads(self) -> list[str]:
        return [str(name) for name in options.names(self.spread or "")]


def _apply(shape: str, numbers: list[float], values: Any) -> Any:
    return getattr(dfuzzy.contexts, shape)(values, *numbers)
