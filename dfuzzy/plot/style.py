"""What the pictures share: figures, panels, colours and safe text."""

import io
import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dfuzzy.io.write.palette import palette

WIDTH = 10.0  # inches
INK, FAINT, ACCENT = "#1f2933", "#cbd2d9", "#1f77b4"


class Picture(Figure):
    """A figure that a notebook can show without pyplot, whose global state stays untouched."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=130)
        return file.getvalue()


def panels(count: int, most_columns: int, height: float, **sharing: Any) -> tuple[Picture, Any]:
    """A figure with `count` axes, in evenly filled rows of the given height."""
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    figure = Picture(figsize=(WIDTH, rows * height + 0.6), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing).ravel()
    for unused in axes[count:]:
        unused.remove()
    for number, ax in enumerate(axes[:count]):
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[:].set_color("#9aa5b1")
        ax.tick_params(labelsize=8, color="#9aa5b1", labelcolor=INK)
        if number + columns >= count:  # nothing lies below it
            ax.tick_params(labelbottom=True)
    return figure, axes[:count]


def colors(n_clusters: int) -> np.ndarray:
    """A colour for each cluster, the same in every picture, as (clusters, 3)."""
    return np.asarray(palette(n_clusters) / 255)


def plain(text: object, most: int = 28) -> str:
    """Text from the data on one short line, which matplotlib will not take for mathematics."""
    line = " ".join(str(text).split())
    if len(line) > most:
        line = f"{line[: most // 2]}…{line[-(most - most // 2 - 1) :]}"
    return line.replace("$", r"\$")


def whole_ticks(axis: Any, most: int) -> None:
    """Put ticks on whole numbers only."""
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def name_ticks(axis: Any, names: Any, most: int) -> None:
    """Name the positions 0, 1, ... of an axis, leaving some out if they are more than `most`."""
    positions = range(0, len(names), math.ceil(len(names) / most))
    axis.set_ticks(positions, [plain(names[position], 20) for position in positions])
