"""Charts of sizes, projected rows, convergence and a selection."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dfuzzy.analysis.indices import INDICES, MEMBERSHIP_INDICES
from dfuzzy.analysis.outcome import Outcome, Source
from dfuzzy.analysis.separation import CLEAR_GAP
from dfuzzy.plot.style import ACCENT, FAINT, INK, colors, name_ticks, panels, whole_ticks

_MOST_BARS = 200
_MOST_NUMBERED = 50


def sizes(result: Source) -> Figure:
    """Each cluster's share of the rows by label, and by membership."""
    outcome = Outcome.of(result)
    figure, (ax,) = panels(1, 1, 2.3)
    if outcome.n_clusters > _MOST_BARS:
        _ranked_sizes(ax, outcome)
        return figure
    positions = np.arange(outcome.n_clusters)
    ax.bar(positions, outcome.shares, 0.7, color=colors(outcome.n_clusters))
    if (fuzzy := outcome.fuzzy_shares) is not None:
        ax.bar(0, np.nan, color=FAINT, label="crisp: rows with the label")
        ends = positions - 0.42, positions + 0.42
        ax.hlines(fuzzy, *ends, INK, label="fuzzy: sum of weighted memberships")
        figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    name_ticks(ax.xaxis, positions, 40)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="cluster", ylabel="share")
    return figure


def _ranked_sizes(ax: Any, outcome: Outcome) -> None:
    order = np.argsort(-outcome.sizes, kind="stable")
    ax.stairs(outcome.sizes[order], fill=True, color=ACCENT, label="crisp: rows with the label")
    if (fuzzy := outcome.fuzzy_shares) is not None:
        rows, label = fuzzy[order] * outcome.sizes.sum(), "fuzzy: sum of weighted memberships"
        ax.plot(np.arange(len(order)) + 0.5, rows, ".", color=INK, markersize=2, label=label)
        ax.figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    ax.set(xlabel="all clusters, from the largest to the smallest", ylabel="rows", yscale="log")
    ax.set(xlim=(0, len(order)), ylim=(0.5, 1.5 * max(outcome.sizes.max(), 1)))
    ax.yaxis.set_major_formatter("{x:,.0f}")


def projection(result: Source) -> Figure:
    """A sample of a table's rows on its two principal axes, paler where membership is weak."""
    outcome = Outcome.of(result)
    if not outcome.summary or "projection" not in outcome.summary:
        raise ValueError("a projection needs the stored result of a table; for grids, use a map")
    stored, palette = outcome.summary["projection"], colors(outcome.n_clusters)
    points, centers, strengths = stored["points"], stored["centers"], stored["strengths"]
    figure, (ax,) = panels(1, 1, 5.2)
    if points.shape[1] == 1:  # one feature leaves an axis free
        points, centers = np.c_[points, strengths], np.c_[centers, np.ones(len(centers))]
        ax.set_ylabel("largest membership")
    else:
        ax.set_aspect("equal", "datalim")
    for axis, name, share in zip(
        (ax.xaxis, ax.yaxis), ("first", "second"), stored["explained"], strict=False
    ):
        axis.set_label_text(f"{name} principal axis ({share:.0%} of the variance)")
    floor = 1 / max(outcome.n_clusters, 2)
    depth = 0.12 + 0.88 * np.clip((strengths[:, None] - floor) / (1 - floor), 0, 1)
    tints, order = depth * palette[stored["labels"]] + (1 - depth) * 0.92, strengths.argsort()
    is_noise = stored["labels"] < 0
    if is_noise.any():
        ax.scatter(*points[is_noise].T, 14, "0.45", marker="x", linewidths=0.8)
    order = order[~is_noise[order]]
    ax.scatter(*points[order].T, 30 if len(points) < 500 else 12, tints[order], linewidths=0)
    for cluster in outcome.largest(_MOST_NUMBERED):
        badge = {"boxstyle": "circle,pad=0.25", "fc": "white", "ec": palette[cluster], "lw": 1.5}
        ax.text(*centers[cluster], str(cluster), ha="center", va="center", size=8, bbox=badge)
    ax.update_datalim(centers)
    return figure


def convergence(result: Source) -> Figure:
    """The objective at the start, and after each iteration on all the rows."""
    model = Outcome.of(result).model
    figure, (ax,) = panels(1, 1, 2.0)
    objectives = np.r_[model.history_, model.objective_]
    ax.plot(objectives, "o-" if len(objectives) <= 60 else "-", color=ACCENT, markersize=4)
    # Rounding noise, blown up to the panel's height, would look like trouble.
    least = 1e-4 * abs(model.objective_)
    if np.ptp(objectives) < least:
        ax.set_ylim(objectives.min() - least / 2, objectives.max() + least)
    ax.ticklabel_format(axis="y", useOffset=False)
    whole_ticks(ax.xaxis, 15)
    ax.set(xlabel="iterations", ylabel="objective")
    return figure


def selection(found: Any) -> Figure:
    """The indices of what `dfuzzy.select` found, against the number of clusters."""
    table, is_fuzzy = found.table, "m" in found.table
    titles = {name: f"{index.title}\n{index.better} is better" for name, index in INDICES.items()}
    titles = {
        **({"bic": "BIC\nlower is better"} if "bic" in table else {}),
        "silhouette": titles.pop("silhouette"),
        "separation": f"Separation\nclusters stand clear above {CLEAR_GAP:g}",
        "objective": "Objective\nlook for an elbow",
        **{
            name: text
            for name, text in titles.items()
            if is_fuzzy or "bic" in table or name not in MEMBERSHIP_INDICES
        },
    }
    figure, axes = panels(len(titles), 3, 2.2, sharex=True)
    groups = list(table.groupby("m")) if is_fuzzy else [(None, table)]
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        for color, (m, lines) in zip(colors(len(groups)), groups, strict=True):
            values = lines[name].replace(np.inf, np.nan)
            ax.plot(lines["n_clusters"], values, color=color, label=m and f"m = {m:.4g}")
            faces = np.where((lines["notes"] == "").to_numpy()[:, None], color, 1.0)
            ax.scatter(lines["n_clusters"], values, 14, faces, edgecolors=[color], zorder=3)
        ax.axvline(found.best.n_clusters, color=INK, linewidth=0.8, linestyle="--")
        ax.set_title(title, fontsize=9, loc="left")
        if name in ("xie_beni", "kwon") and table[name].max() > 100 * table[name].min() > 0:
            ax.set_yscale("log")
    axes[list(titles).index("separation")].axhline(CLEAR_GAP, color=FAINT, zorder=0)
    if is_fuzzy:
        axes[0].legend(frameon=False, fontsize=8)
    whole_ticks(axes[0].xaxis, 12)
    hollow = "; hollow points have notes" * bool((table["notes"] != "").any())
    figure.supxlabel(f"clusters (recommended: {found.best.n_clusters}{hollow})", fontsize=10)
    return figure
