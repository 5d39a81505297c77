"""Choosing the number of clusters."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dfuzzy.analysis.candidates import compare
from dfuzzy.analysis.evidence import Evidence, weigh_evidence
from dfuzzy.analysis.indices import INDICES
from dfuzzy.analysis.separation import CLEAR_GAP
from dfuzzy.estimator import checks
from dfuzzy.estimator.base import Model, draw_seed
from dfuzzy.io.read.inputs import opened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger("dfuzzy")

MAX_CANDIDATES = 500
RULE = (
    "Among candidates without notes, take the highest fuzzy silhouette; or the most clusters "
    f"that all stand clear of each other (separation of at least {CLEAR_GAP:g}), if that is more."
)
_BY_BIC = "Among candidates without notes, take the lowest BIC."
_ACROSS_M = " Each m picks on its own; the number picked most often wins, at its highest m."
_WEAK = 0.5  # a silhouette below this is no evidence of distinct groups


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """What `select` found."""

    table: pd.DataFrame  # a line for each candidate
    best: Any  # the recommended model, fitted
    rule: str  # how candidates are chosen
    reason: str  # why this one was, and what to be wary of

    def plot(self) -> "Figure":
        """Each index against the number of clusters."""
        from dfuzzy import plot

        return plot.selection(self)

    def __repr__(self) -> str:
        table = self.table.drop(columns="recommended").rename(columns=_SHORT_NAMES)
        table["notes"] = table["notes"].str.split(":").str[0]
        table.insert(0, "", np.where(self.table["recommended"], "*", ""))
        lines = table.to_string(index=False, float_format="{:.4g}".format).splitlines()
        return "\n".join([*map(str.rstrip, lines), "", f"Rule: {self.rule}", self.reason])


_SHORT_NAMES = {
    "n_clusters": "clusters",
    "partition_coefficient": "PC",
    "modified_partition_coefficient": "MPC",
    "partition_entropy": "entropy",
    "xie_beni": "XB",
    "bic": "BIC",
    "kwon": "Kwon",
    "fukuyama_sugeno": "FS",
}


def select(
    model: Model,
    X: Any,
    n_clusters: Iterable[int] = range(2, 13),
    m: float | str | Iterable[float | str] | None = None,
    sample_weight: Any = None,
    **aligned: Any,
) -> Selection:
    """Try numbers of clusters, and values of m, in shared passes, and fit the best.

    `model` gives all other parameters, and is left as it is. With no `m`, its own is used; where
    that is "auto", the candidates share the highest value that is safe for all, and the best is
    then fitted at its own.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from dfuzzy import FuzzyCMeans
    >>> X, _ = make_blobs(500, centers=4, cluster_std=0.5, random_state=0)
    >>> select(FuzzyCMeans(random_state=0), X, range(2, 8)).best.n_clusters
    4
    """
    grid = _grid(model, n_clusters, m)
    template = clone(model).set_params(random_state=_fixed_seed(model))

    def variant(stage: str, parameters: dict[str, Any]) -> Any:
        folder = model.checkpoint and os.path.join(model.checkpoint, stage)
        return clone(template).set_params(checkpoint=folder, **parameters)

    X = opened(X)
    logger.info("comparing %d candidates", len(grid))
    # BIC can rank a single cluster too, which tells whether there are groups at all.
    tried = [{"n_clusters": 1}] * hasattr(model, "criterion") + grid
    candidates = [variant("candidates", point) for point in tried]
    table, overview = compare(candidates, X, sample_weight, aligned)
    single, table = table[table["n_clusters"] == 1], table[table["n_clusters"] > 1]
    if table.empty:
        raise ValueError(f"the data has too few distinct rows for {grid[0]['n_clusters']} clusters")
    first = [name for name in ("n_clusters", "m", "bic") if name in table]
    last = ["separation", "objective", "notes"]
    table = table[[*first, *INDICES, *last]].reset_index(drop=True)
    winner = _winner(table)
    if len(single):
        evidence = Evidence(bool(table.at[winner, "bic"] < single["bic"].item()), None)
    else:
        evidence = weigh_evidence(overview, sorted(set(table["n_clusters"])))
    if table.at[winner, "separation"] >= CLEAR_GAP:
        evidence = evidence._replace(has_groups=True)
    if not evidence.has_groups:
        winner = _winner(table[table["n_clusters"] == table["n_clusters"].min()])
    table.insert(table.shape[1] - 1, "recommended", table.index == winner)

    chosen = {name: table.at[winner, name].item() for name in grid[0]}
    if "m" in chosen and chosen["m"] not in [point["m"] for point in grid]:
        chosen["m"] = next(point["m"] for point in grid if isinstance(point["m"], str))
    best = variant("best", chosen)
    logger.info("fitting the best, with %d clusters", best.n_clusters)
    best.fit(X, sample_weight=sample_weight, **aligned)
    several = "m" in table and table["m"].nunique() > 1
    rule = _BY_BIC if "bic" in table else RULE + _ACROSS_M * several
    return Selection(table, best, rule, _reason(table, winner, grid, best, evidence))


def _grid(model: Model, n_clusters: Any, m: Any) -> list[dict[str, Any]]:
    """The parameters of each candidate."""
    parameters, name = model.get_params(), type(model).__name__
    if "n_clusters" not in parameters:
        raise ValueError(f"{name} finds its own number of clusters; fit it without a selection")
    if m is not None and "m" not in parameters:
        raise ValueError(f"{name} has no m; leave it out")
    if not isinstance(parameters["init"], str):
        raise ValueError("an array for init fixes the number of clusters; use a name, or none")
    counts, fuzzifiers = _listed(n_clusters), _listed(parameters.get("m") if m is None else m)
    if not 0 < len(counts) * len(fuzzifiers) <= MAX_CANDIDATES:
        raise ValueError(
            f"n_clusters and m must give from 1 to {MAX_CANDIDATES} candidates together; "
            "for a wide range, take steps and then narrow it"
        )
    for count in counts:
        checks.count("n_clusters", count)
        checks.require("n_clusters", count, count >= 2, "at least 2 for validity indices")
    return [
        {"n_clusters": int(count)} | ({"m": fuzzifier} if "m" in parameters else {})
        for fuzzifier in fuzzifiers
        for count in sorted(set(counts))
    ]


def _listed(values: Any) -> list[Any]:
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return [values] if is_one else list(islice(values, MAX_CANDIDATES + 1))


def _fixed_seed(model: Model) -> Any:
    """A seed that leads the winner's own fit to the minimum that was ranked."""
    state = model.random_state
    if state is None and model.checkpoint:
        return 0  # a resumed run must repeat it
    return state if isinstance(state, Integral) else draw_seed(state) % 2**31


def _winner(table: pd.DataFrame) -> int:
    """The line that `RULE` recommends."""
    sound = table[table["notes"] == ""]
    if sound.empty:
        return int(table["n_clusters"].idxmin())
    if "bic" in sound:
        return int(sound["bic"].idxmin())
    groups = [group for _, group in sound.groupby("m")] if "m" in sound else [sound]
    picks = table.loc[[_pick(group) for group in reversed(groups)], "n_clusters"]
    return int(picks.map(picks.value_counts()).idxmax())


def _pick(lines: pd.DataFrame) -> int:
    """The choice among lines of one m, in ascending order of clusters."""
    # The silhouette alone joins neighbouring groups if others lie much farther off.
    clear = lines.index[lines["separation"] >= CLEAR_GAP]
    return int(max([lines["silhouette"].idxmax(), *clear]))


def _reason(
    table: pd.DataFrame, winner: int, grid: list[dict[str, Any]], best: Any, evidence: Evidence
) -> str:
    line, counts = table.loc[winner], table["n_clusters"]
    count = line["n_clusters"]
    text = f"Recommended: {count} clusters" + (f" at m = {best.m_:.4g}" if "m" in line else "")
    if line["notes"]:
        return f"{text}, the fewest tried, since every candidate has notes ({line['notes']})."
    if not evidence.has_groups:
        text += ", the fewest tried, since there is no sign of groups: any number only cuts one up."
    else:
        ranked = (
            f"BIC {line['bic']:.6g}" if "bic" in line else f"silhouette {line['silhouette']:.3f}"
        )
        text += f" ({ranked}, separation {line['separation']:.3g})."
        if line["separation"] < CLEAR_GAP and "bic" not in line:
            how = "are weak and " * bool(line["silhouette"] < _WEAK)
            text += f" They {how}touch or overlap, so other numbers may suit your purpose as well."
    if counts.max() < grid[-1]["n_clusters"]:
        text += f" The data has too few distinct rows for the candidates above {counts.max()}."
    elif evidence.larger_count:
        text += f" The range is too short: about {evidence.larger_count} clusters part a sample"
        text += " better than any in it; try a wider range."
    elif count == counts.max() > counts.min():
        text += " That is the most that were tried; try a wider range."
    return " ".join([text, *(f"{x[0].upper()}{x[1:]}." for x in best.diagnostics_.values())])
