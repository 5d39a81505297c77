"""The seeding stage: from a model's settings to the centres that it may start from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dfuzzy.fitting import noise
from dfuzzy.fitting.crowds import seeder_for
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.policy import RIVALS, SEARCH_STEPS
from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.seeding import Seeder
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Job, Procedure, Sums

MANY_CLUSTERS = 50  # among more, the differences between local minima average out


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters that all prototype models share."""

    n_clusters: int
    init: Any  # a name, centres in the data's units, or a membership matrix
    n_init: int
    max_iter: int
    tol: float
    accelerate: bool
    m: float | str = 1.0
    noise: float | str | None = None
    is_robust: bool = False  # far rows hardly pull on its centres, even without noise
    keeps_order: bool = False  # of its clusters, which are otherwise sorted
    is_trial: bool = False  # it need only be good enough to rank, as in a selection

    @property
    def is_given(self) -> bool:
        """Whether the start is the user's own."""
        return not isinstance(self.init, str)

    @property
    def searches(self) -> bool:
        """Whether the fit looks for the best start."""
        return not self.is_given and self.init == "auto"

    @property
    def is_textbook(self) -> bool:
        """Whether each iteration must be the published one, from the user's start."""
        return self.is_given and not self.accelerate

    @property
    def minds_outliers(self) -> bool:
        """Whether the start and the scale ignore outliers."""
        return self.noise is not None or (self.is_robust and not self.is_textbook)


@dataclass(frozen=True)
class Setup:
    """What a model is given, to state its rule and its starting states."""

    overview: Overview
    settings: Settings
    starts: list[np.ndarray]  # rival sets of centres, the best first
    crisp: np.ndarray  # k-means centres, about which m and the noise distance are chosen
    reach: float | None = None  # rows farther from those are outliers, if the model minds them
    m: float = 1.0
    is_close: bool = False  # the start may be better than a sample's, so no sample is to move it
    history: list[float] = field(default_factory=list)  # of the iterations that led to the start

    @property
    def fcm(self) -> Rule:
        """Fuzzy c-means, which many models start from."""
        return MeanRule(Fuzzy(self.m))

    def bind(self, rule: Rule) -> Rule:
        """The rule with this fit's context and noise cluster."""
        distance = None if self.settings.noise is None else self.reach
        # A rule whose clusters are more than centres starts with round ones.
        has_own_distance = rule.state_width(self.overview.n_features) == self.crisp.shape[1]
        if self.settings.noise == "auto" and has_own_distance:
            distance = noise.noise_distance(self.overview, self.crisp, rule)
        return replace(rule, noise=distance, context=self.overview.sample.context)


def seed(overview: Overview, settings: Settings) -> Procedure[Setup]:
    """Starts by the method that `init` names. Data with too few distinct rows is refused."""
    reach = None if isinstance(settings.noise, str) else settings.noise
    by_distance, starts = settings.is_given or settings.init != "random", []
    for restart in range(settings.n_init):
        rng, n_found = overview.rng(restart), 0
        seeder = seeder_for(overview.coreset, settings.n_clusters, reach)
        while len(centers := seeder.plus_plus(rng, by_distance)) < settings.n_clusters:
            # The sample has too few distinct rows, but the data may have more.
            draw = overview.far_draw(centers, 0.0)
            far = draw.sample(*(yield [draw]))
            if not len(far) or len(centers) <= n_found:
                raise ValueError(_too_few_rows(overview, settings.n_clusters, len(centers)))
            overview, n_found = overview.with_far_rows(draw, far), len(centers)
            seeder = seeder_for(overview.coreset, settings.n_clusters, reach)
        starts += _rivals(overview, settings, seeder, centers, rng)

    crisp, needs_reach = starts[0], settings.minds_outliers and reach is None
    if not settings.searches and (settings.m == "auto" or needs_reach):
        crisp = seeder.search(crisp, overview.rng(0, 3))[0][0]
    if needs_reach:
        crisp = noise.seeds_beside_noise(overview, crisp)
        reach = noise.noise_distance(overview, crisp)
        if settings.searches and overview.coreset.nearest(crisp).cost.max() > reach**2:
            starts = [crisp]
    if reach is not None:
        overview = noise.without_outliers(overview, crisp, reach)
    return Setup(overview, settings, starts, crisp, reach)


def take_given_start(setup: Setup) -> Procedure[Setup]:
    """Replace the seeds by where an earlier run ended, or else by the user's start."""
    overview, settings = setup.overview, setup.settings
    width, (states, history) = len(overview.mean), overview.progress or ([], [])
    if states := [state[:, :width] for state in states if len(state) == settings.n_clusters]:
        return replace(setup, starts=states, is_close=len(states) == 1, history=history)
    if not settings.is_given:
        return setup
    if np.shape(settings.init) == (settings.n_clusters, overview.n_features):
        centers = overview.scaling.to_scaled(np.asarray(settings.init, np.float64))
        spreads = overview.mean[overview.n_features :]
        centers = np.c_[centers, np.tile(spreads, (len(centers), 1))]
    else:
        (found,) = yield [_MembershipMeans(settings.n_clusters, setup.m)]
        parts = [(found[f"moment{i}"], found[f"mass{i}"]) for i in range(settings.n_clusters)]
        if not all(mass.all() for _, mass in parts):
            raise ValueError("init gives some cluster no membership; each needs a row")
        centers = np.vstack([moment / mass for moment, mass in parts])
    return replace(setup, starts=[centers], is_close=True)


def _rivals(
    overview: Overview,
    settings: Settings,
    seeder: Seeder,
    centers: np.ndarray,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    if not settings.searches:
        return [centers]
    found = seeder.search(centers, rng)
    # Close minima are a sign of many more. Beside large data, further searches cost little.
    if len(found) > 1 and not settings.is_trial and settings.n_clusters <= MANY_CLUSTERS:
        for _ in range(min(overview.n_rows // (SEARCH_STEPS * len(seeder.points)), RIVALS - 1)):
            found += seeder.search(seeder.plus_plus(rng), rng)
    return [centers for centers, _ in seeder.shortlist(found)[: 2 * RIVALS]]


def _too_few_rows(overview: Overview, n_clusters: int, n_distinct: int) -> str:
    remedy = "ask for fewer clusters"
    if overview.n_skipped:
        remedy = (
            f"{overview.n_skipped:,} rows were skipped for their gaps, so leave out the features "
            f'that have most gaps, use missing="partial", or {remedy}'
        )
    return (
        f"n_clusters={n_clusters} needs as many distinct rows of positive weight, but "
        f"there are {n_distinct} (n_samples={overview.n_rows}); {remedy}"
    )


@dataclass(frozen=True)
class _MembershipMeans(Job):
    """The sums behind the centres of a given membership matrix."""

    n_clusters: int
    m: float

    def bind(self, sweep: Sweep) -> Sums:
        result: Sums = {}
        for i in range(self.n_clusters):
            pull = rules.raised(sweep, sweep.column(f"init[{i}]"), self.m)
            means = sums.mean_sums(sweep, rules.product(sweep, pull, sweep.weights))
            result |= {f"{name}{i}": array for name, array in means.items()}
        return result
