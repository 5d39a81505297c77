"""The units in which a model works, and the precision."""

from dataclasses import dataclass, fields, replace

import numpy as np

from dfuzzy.fitting.survey import Survey
from dfuzzy.io.table import Table
from dfuzzy.kernels.sweep import Preparation

SCALINGS = (None, "standard", "robust", "row")
SPHERE_RADIUS = 0.5**0.5  # at which the squared distance between two rows is 1 - their cosine
_NORMAL_IQR = 1.3489795003921634


@dataclass(frozen=True)
class Scaling:
    """A model sees `(x - shift) / divisor`."""

    shift: np.ndarray
    divisor: np.ndarray

    def to_scaled(self, points: np.ndarray) -> np.ndarray:
        """From the data's units to the model's."""
        return np.asarray((points - self.shift) * (1 / self.divisor))

    def to_data(self, points: np.ndarray) -> np.ndarray:
        """From the model's units to the data's."""
        return np.asarray(points * self.divisor + self.shift)

    def widened(self, width: int) -> "Scaling":
        """For rows whose features are followed by spreads, which are divided but not shifted."""
        if width == len(self.shift):
            return self
        return Scaling(np.r_[self.shift, 0 * self.shift], np.r_[self.divisor, self.divisor])


@dataclass(frozen=True)
class Treatment:
    """What the parameters `scale`, `missing` and `metric` ask to be done to the rows."""

    scale: str | None
    missing: str
    metric: str = "euclidean"

    @classmethod
    def of(cls, model: object) -> "Treatment":
        """From those of the parameters that a model has."""
        return cls(
            **{x.name: getattr(model, x.name) for x in fields(cls) if hasattr(model, x.name)}
        )

    def scaling(self, table: Table, survey: Survey) -> Scaling:
        """The units for a fit of the surveyed rows."""
        n_features = table.schema.n_features
        if self.metric == "cosine":
            return Scaling(np.zeros(n_features), np.full(n_features, 1 / SPHERE_RADIUS))
        return fit_scaling(survey, self.scale, n_features, table.nodata)

    def raw(self, table: Table) -> Preparation:
        """The rows in the data's own units."""
        zeros = np.zeros(table.width)
        by_row, partial = self.scale == "row", self.missing == "partial"
        how = Preparation(np.dtype(np.float64), zeros, zeros + 1, table.nodata, by_row, partial)
        return replace(how, unit_rows=self.metric == "cosine")

    def scaled(self, table: Table, scaling: Scaling, *magnitudes: float) -> Preparation:
        """The rows in a model's units, in a precision that suits numbers of these sizes."""
        wide = scaling.widened(table.width)
        dtype = _working_dtype(table.values.dtype, wide, *magnitudes)
        return replace(self.raw(table), dtype=dtype, shift=wide.shift, factor=1 / wide.divisor)

    def for_fit(self, table: Table, scaling: Scaling, survey: Survey) -> Preparation:
        """As `scaled`, for all the numbers that a fit of the surveyed rows will meet."""
        wide = scaling.widened(table.width)
        reach = np.abs(wide.to_scaled(survey.reach)).max()
        spread = (np.sqrt(survey.variance) / wide.divisor).max()
        # What weights and contexts leave out is computed too, so it must not overflow or vanish.
        unweighted = max((survey.length / wide.divisor).max() / 1e5, 1)
        contexts = (
            float(s.block.columns[name].max()) ** 3 for name, s in survey.samples.items() if name
        )
        sizes = reach, spread, survey.weight / survey.n_samples, unweighted, *contexts
        return replace(self.scaled(table, scaling, *sizes), has_gaps=survey.has_gaps)


def fit_scaling(survey: Survey, method: str | None, n_features: int, nodata: object) -> Scaling:
    """The scaling of the first `n_features` values. A constant feature is left as it is."""
    center, spread = survey.mean[:n_features], np.sqrt(survey.variance[:n_features])
    if method == "robust":
        low, center, high = _quartiles(survey, n_features, nodata)
        spread = np.where(high > low, (high - low) / _NORMAL_IQR, spread)
    varies = spread > 0
    # Distances ignore the shift, which only keeps sums small. A round one is subtracted exactly.
    grain = 2.0 ** np.floor(np.log2(np.where(varies, spread, 1)))
    shift = np.where(varies, np.round(center / grain) * grain, center)
    divides = varies & (method in ("standard", "robust"))
    return Scaling(shift, np.where(divides, spread, 1.0))


def _quartiles(survey: Survey, n_features: int, nodata: object) -> np.ndarray:
    sample = max(survey.samples.values(), key=len)
    values = sample.block.values.astype(np.float64)
    if isinstance(nodata, np.ndarray):
        values[(values[:, None] == nodata).any(axis=1)] = np.nan
    levels, weights = [0.25, 0.5, 0.75], np.broadcast_to(sample.weights[:, None], values.shape)
    quartiles = np.nanquantile(values, levels, axis=0, weights=weights, method="inverted_cdf")
    return np.asarray(quartiles[:, :n_features])


def _working_dtype(stored: np.dtype, scaling: Scaling, *magnitudes: float) -> np.dtype:
    """float32 where it holds the stored values exactly and squares of `magnitudes` safely."""
    single = np.dtype(np.float32)
    sizes = (*magnitudes, scaling.divisor.min(), scaling.divisor.max())
    fits = (
        np.can_cast(stored, single)
        and all(size == 0 or 1e-10 < size < 1e10 for size in sizes)
        and np.abs(scaling.shift).max() < 1e30
        and np.array_equal(scaling.shift.astype(single), scaling.shift)
    )
    return single if fits else np.dtype(np.float64)
