"""The opening pass: it validates the rows, gathers their statistics and draws the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dfuzzy.fitting.sampling import Draw, Sample, gather
from dfuzzy.fitting.strata import StratifiedDraw
from dfuzzy.io.table import Table
from dfuzzy.kernels import rules, sums, survey
from dfuzzy.kernels.sweep import Block, Preparation, Sweep
from dfuzzy.runtime.jobs import Job, Sums
from dfuzzy.runtime.passes import Passes

_EXTREME = "extreme:"
_WATCHED = 64  # features whose extreme rows are kept; among more, a distant group shows in some
_WATCHED_VALUES = 2**17  # of those rows, on each side, which every task brings back
_FAINTEST = 1e-30  # context; the powers of less would underflow


@dataclass(frozen=True)
class Survey:
    """What the opening pass found. Moments are weighted, and in the data's units."""

    n_samples: int
    n_skipped: int
    has_gaps: bool
    weight: float
    mean: np.ndarray
    variance: np.ndarray
    reach: np.ndarray  # (2, features): the lowest and highest values
    length: np.ndarray  # of each feature, as a vector of all usable rows, whatever their weight
    samples: dict[str | None, Sample]  # by context
    large_sample: Sample | None = None


class _Moments(Job):
    def bind(self, sweep: Sweep) -> Sums:
        n_features = len(sweep.values)
        weights, observed = sweep.weights, sweep.valid
        if sweep.presence is not None:
            observed = rules.product(sweep, rules.positive(sweep, sweep.presence), sweep.valid)
            weights = rules.product(sweep, observed, weights)
        result = {
            "moments": np.zeros((3, n_features)),
            "reach": np.full((2, n_features), -np.inf),
            "rows": np.zeros((2, n_features), np.intp),
            "squares": np.zeros(n_features),
            "count": sums.totals(sweep, sweep.valid),
            "observed": sums.totals(sweep, observed),
            "weight": sums.totals(sweep, sweep.weights),
        }
        found = (result[name] for name in ("moments", "squares", "reach", "rows"))
        sweep.add(survey.add_statistics, sweep.values, weights, sweep.span, *found)
        for name in sweep.block.columns:
            sweep.column(name)  # which checks it
        return result

    def finish(self, block: Block, sums: Sums) -> Sums:
        extremes = gather(block, _watched(sums.pop("rows")))
        return sums | {_EXTREME + name: x for name, x in extremes.items()}

    def merge(self, first: Sums, second: Sums) -> Sums:
        ours, theirs = _watched(first["reach"]), _watched(second["reach"])
        earlier = second[_EXTREME + "position"] < first[_EXTREME + "position"]
        beats = (theirs > ours) | ((theirs == ours) & earlier)
        merged = {}
        for name, x in first.items():
            if name.startswith(_EXTREME):
                merged[name] = np.where(beats, second[name].T, x.T).T
            elif name not in ("reach", "moments"):
                merged[name] = x + second[name]
        # Chan's formula, which does not cancel.
        (mass, mean, squares), (other_mass, other_mean, other_squares) = (
            first["moments"],
            second["moments"],
        )
        share = np.divide(other_mass, mass + other_mass, out=0 * mass, where=other_mass > 0)
        gap = other_mean - mean
        squares = squares + other_squares + gap * (gap * mass * share)
        merged["moments"] = np.array([mass + other_mass, mean + gap * share, squares])
        return merged | {"reach": np.maximum(first["reach"], second["reach"])}


def _watched(lines: np.ndarray) -> np.ndarray:
    """The entries of evenly spaced features. A row for every feature would square the memory."""
    n_features = lines.shape[1]
    count = max(min(_WATCHED, _WATCHED_VALUES // n_features), 1)
    return lines[:, :: -(-n_features // count)].ravel()


def take_survey(
    table: Table,
    passes: Passes,
    raw: Preparation,
    size: int,
    seed: int,
    contexts: Sequence[str | None],
    stride: int | None = None,
) -> Survey:
    """Survey the rows as `raw` prepares them, with a sample of `size` rows for each context.

    With `stride`, one row in that many goes into a large sample.
    """
    # Without weights it is known beforehand which priorities can make the sample.
    bar = table.n_rows / size if table.n_rows > size and not table.columns else 0.0
    draws = [Draw(size, seed, context, bar) for context in contexts]
    strata = [StratifiedDraw(stride, seed)] if stride else []
    found, *drawn = passes.run(raw, [_Moments(), *draws, *strata])
    stratified = drawn.pop() if strata else {}
    n_samples = int(found["count"][0])
    _validate(table, found, n_samples, raw)
    if bar and 16 * n_samples < table.n_rows:  # nearly all was nodata, which left too few rows
        draws = [replace(draw, bar=0.0) for draw in draws]
        drawn = passes.run(raw, draws)

    samples = {draw.context: draw.sample(rows) for draw, rows in zip(draws, drawn, strict=True)}
    extremes = {k.removeprefix(_EXTREME): x for k, x in found.items() if k.startswith(_EXTREME)}
    for context, sample in samples.items():
        if context and sample.block.columns[context].max(initial=0) < _FAINTEST:
            raise ValueError(
                f"the context is zero on every usable row, or below {_FAINTEST:g}; check that its "
                "fuzzy set lies on the data, and in the same units"
            )
        if not sample.is_complete:  # a small, distant group nearly always holds an extreme
            samples[context] = sample.overlaid(Sample.of(extremes))
    mass, mean, squares = found["moments"]
    return Survey(
        n_samples,
        table.n_rows - n_samples,
        bool(found["observed"].min() < table.n_rows),
        float(found["weight"][0]),
        mean,
        np.maximum(squares / mass, 0),
        np.array([-found["reach"][1], found["reach"][0]]),
        np.sqrt(found["squares"]),
        samples,
        strata[0].sample(stratified, Sample.of(extremes)) if strata else None,
    )


def _validate(table: Table, found: Sums, n_samples: int, raw: Preparation) -> None:
    if not n_samples and raw.by_row:
        raise ValueError(
            'every row has a gap or is constant, and so has no z-score for scale="row"; use '
            'another scale, or missing="partial" for rows with gaps'
        )
    if not n_samples and raw.unit_rows:
        raise ValueError(
            'every row has a gap or only zeros, and so has no direction for metric="cosine"; '
            "leave out the empty features, or use the Euclidean metric"
        )
    if not n_samples:
        raise ValueError(
            "every row has NaN or nodata in some feature, or is outside the mask; leave out the "
            'empty features, or cluster rows with gaps with missing="partial"'
        )
    if not found["weight"][0]:
        raise ValueError("sample_weight is zero on every usable row; some must be positive")
    labels = table.schema.labels
    if not (mass := found["moments"][0]).all():
        raise ValueError(f"the feature {labels[mass.argmin()]!r} has no values; leave it out")
    span = found["reach"].sum(axis=0).max()
    if not np.isfinite(found["moments"] + found["squares"]).all() or 0 < span < 1e-140:
        raise ValueError(
            f"X spans {span:.3g}, whose square does not fit float64; express it in other units"
        )
