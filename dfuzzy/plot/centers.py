"""Cluster profiles: the centres, and how far their rows stray."""

import numpy as np
from matplotlib.figure import Figure

from dfuzzy.analysis.outcome import Outcome, Source
from dfuzzy.plot.style import FAINT, colors, name_ticks, panels, plain

_MOST_CLUSTERS = 36
_MOST_FEATURES = 24  # that get a panel each
_ROW_UNITS = "z-score within the row"


def profiles(result: Source) -> Figure:
    """Each centre in the data's units, with one standard deviation of its rows on each side.

    Features of like size share a panel for each cluster; others get a panel for each feature.
    """
    outcome = Outcome.of(result)
    centers, deviations = outcome.fitted.centers, outcome.deviations
    weights = outcome.sizes + 1e-9
    mean = np.average(centers, 0, weights)
    known = weights * np.isfinite(deviations).any(axis=1) + 1e-9
    within = np.average(np.nan_to_num(deviations) ** 2, 0, known)
    spread = np.sqrt(np.average((centers - mean) ** 2, 0, weights) + within)
    shown, n_features = outcome.largest(_MOST_CLUSTERS), centers.shape[1]
    # On one axis, a feature must not be flattened by the others' range. Among very many, a few may.
    slightest = spread.min() if n_features <= _MOST_FEATURES else np.median(spread)
    if outcome.fitted.treatment.metric == "cosine":
        figure = _by_cluster(outcome, shown, centers, deviations, "value, in a row of length 1")
    elif outcome.fitted.treatment.scale == "row":
        figure = _by_cluster(outcome, shown, centers, deviations, _ROW_UNITS)
    elif n_features > 2 and np.ptp(centers) <= 40 * slightest:
        figure = _by_cluster(outcome, shown, centers, deviations, "value, in the data's units")
    elif n_features <= _MOST_FEATURES:
        figure = _by_feature(outcome, shown)
    else:
        spread[spread == 0] = 1
        units = "standard deviations from the mean"
        figure = _by_cluster(outcome, shown, (centers - mean) / spread, deviations / spread, units)
    if len(shown) < len(centers):
        figure.suptitle(f"The {len(shown)} largest of {len(centers):,} clusters", fontsize=10)
    return figure


def _by_cluster(
    outcome: Outcome, shown: np.ndarray, centers: np.ndarray, deviations: np.ndarray, units: str
) -> Figure:
    is_crowded, names = len(shown) > 16, outcome.fitted.schema.labels
    height = 1.4 if is_crowded else 1.9 if len(shown) > 4 else 2.8
    figure, axes = panels(len(shown), 6 if is_crowded else 4, height, sharex=True, sharey=True)
    positions, palette = np.arange(len(names)), colors(len(centers))
    for ax, cluster in zip(axes, shown, strict=True):
        center, deviation, color = centers[cluster], deviations[cluster], palette[cluster]
        ax.plot(centers[shown].T, color=FAINT, linewidth=0.6, zorder=0)
        ax.fill_between(positions, center - deviation, center + deviation, fc=color, alpha=0.3)
        ax.plot(center, "o-" if len(names) <= 20 else "-", color=color, markersize=3.5)
        ax.set_title(f"Cluster {cluster} ({outcome.shares[cluster]:.1%})", fontsize=9, loc="left")
        ax.tick_params("x", labelrotation=90 if max(map(len, names)) > 2 else 0)
    name_ticks(axes[0].xaxis, names, 8 if is_crowded else 14)
    figure.set_figheight(figure.get_figheight() + 0.05 * min(max(map(len, names)), 20))
    figure.supylabel(units, fontsize=9)
    return figure


def _by_feature(outcome: Outcome, shown: np.ndarray) -> Figure:
    centers, deviations = outcome.fitted.centers[shown], outcome.deviations[shown]
    figure, axes = panels(centers.shape[1], 4 if len(shown) <= 12 else 2, 2.2)
    positions, palette = np.arange(len(shown)), colors(outcome.n_clusters)[shown]
    for feature, (ax, name) in enumerate(zip(axes, outcome.fitted.schema.labels, strict=True)):
        center, deviation = centers[:, feature], deviations[:, feature]
        ax.vlines(positions, center - deviation, center + deviation, palette, lw=5, alpha=0.35)
        ax.scatter(positions, center, 30, palette, zorder=3)
        ax.set_title(plain(name if outcome.fitted.schema.names else f"feature {name}"), fontsize=9)
        ax.set_xlim(-0.6, len(shown) - 0.4)
        name_ticks(ax.xaxis, shown, 18)
    figure.supxlabel("cluster", fontsize=9)
    figure.supylabel("value, in the data's units", fontsize=9)
    return figure
