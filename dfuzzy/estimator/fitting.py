"""The course of a fit, for one model or several that share their passes."""

import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dfuzzy.estimator import checks
from dfuzzy.estimator.ordering import standard_order
from dfuzzy.estimator.predictions import predicted
from dfuzzy.estimator.saving import stored_parameters
from dfuzzy.fitting.checkpoint import Checkpoint
from dfuzzy.fitting.opening import Survey, open_table, sample_size
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rule import Assessment
from dfuzzy.fitting.scaling import fit_scaling
from dfuzzy.fitting.solver import Solution
from dfuzzy.fitting.summary import Summary
from dfuzzy.io.request import Derived
from dfuzzy.io.table import Table
from dfuzzy.kernels.sweep import Preparation
from dfuzzy.runtime.jobs import Job, Procedure, Sums, drive, together
from dfuzzy.runtime.passes import Passes

if TYPE_CHECKING:
    from dfuzzy.estimator.base import Model

Fit = tuple["Model", Problem]


def fit_together(
    models: Sequence["Model"],
    X: Any,
    sample_weight: Any,
    aligned: Mapping[str, Any],
    *,
    contexts: Sequence[str] | None = None,
    summarize: bool = False,
    problem_type: type[Problem] = Problem,
    review: Callable[[list[Fit]], Procedure[list[Fit]]] | None = None,
) -> list[Sums]:
    """Fit models that read X alike, as the first one does, in shared passes.

    `contexts` names each model's own entry of `aligned`. With `summarize`, the last pass also
    takes each model's `Summary`; those are returned, and the models' doubts are left to the
    caller. `review` sees the fits once the data is surveyed; it may change their parameters,
    and returns those to go on with.
    """
    lead = models[0]
    for model in models:
        model._check_parameters()
    seed, checkpoint = draw_seed(lead.random_state), None
    if lead.checkpoint is not None:
        checkpoint = Checkpoint(lead.checkpoint, [_identity(model) for model in models], seed)
        seed = checkpoint.seed
    table = lead._read(X, aligned, sample_weight)
    table = replace(table, columns={**table.columns, **lead._start_columns(table)})
    shared = "context" if "context" in table.columns else None
    own: list[str | None] = list(contexts) if contexts else [shared] * len(models)

    with Passes(table, lead.verbose) as passes:
        most = max(model._expected_clusters() for model in models)
        size, raw = sample_size(table.n_rows, table.width, most), lead._raw_preparation(table)
        survey = open_table(table, passes, raw, size, seed, list(dict.fromkeys(own)))
        if checkpoint:
            checkpoint.match(survey)
        preparation = _prepare(models, table, survey)
        scaling = lead._scaling.widened(table.width)
        problems = [
            problem_type(survey, scaling, preparation, context, model._expected_clusters(), seed)
            for model, context in zip(models, own, strict=True)
        ]

        # Small lazy data has all come here as the sample, and need not trouble a scheduler again.
        is_here = table.is_lazy and problems[0].is_small and len(survey.samples) == 1
        copy = problems[0].sample.sample.block if is_here else None

        def run(jobs: list[Job]) -> list[Sums]:
            results = checkpoint.replay(jobs) if checkpoint else None
            if results is None:
                results = passes.run(preparation, jobs, copy)
                if checkpoint:
                    checkpoint.record(jobs, results)
            return results

        fits = list(zip(models, problems, strict=True))
        fits = drive(review(fits), run) if review else fits
        solutions = drive(together([model._solve(problem) for model, problem in fits]), run)
        closing: list[Any] = []
        for (model, problem), solution in zip(fits, solutions, strict=True):
            _adopt(model, solution, problem, survey)
            rule, state = replace(model._rule(), context=problem.context), model._state()
            labels = None if table.is_lazy or summarize else np.empty(table.n_rows, np.int32)
            closing.append(Assessment(rule, state, labels))
            closing += [Summary(rule, state)] if summarize else []
        results = passes.run(preparation, closing)

    assessed = list(zip(closing, results, strict=True))[:: 1 + summarize]
    for (model, problem), (job, sums) in zip(fits, assessed, strict=True):
        model.n_passes_, model.cluster_sizes_ = passes.count, sums["sizes"]
        model.objective_ = float(sums["objective"].sum())
        if model.aligned_inputs:
            model.fitted_with_ = _input_names(aligned)
        _set_labels(model, problem, table, job.labels)
        for doubt in () if summarize else model._doubts(problem):
            warnings.warn(doubt, ConvergenceWarning, stacklevel=3)
    return results[1::2] if summarize else []


def draw_seed(random_state: Any) -> int:
    """The one number that all of a fit's randomness comes from."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
    usable = is_seed or isinstance(random_state, np.random.Generator | None)
    checks.require("random_state", random_state, usable, "a whole number from 0, or a generator")
    return int(np.random.default_rng(random_state).integers(2**62))


def _input_names(aligned: Mapping[str, Any]) -> list[str]:
    given = {name.split("[")[0] for name, x in aligned.items() if x is not None}
    return sorted(given | {f"{name}_set" for name, x in aligned.items() if isinstance(x, Derived)})


def _identity(model: "Model") -> dict[str, Any]:
    """What a checkpoint must agree on."""
    identity = {"model": type(model).__name__, **stored_parameters(model)}
    if not isinstance(start := getattr(model, "init", ""), str):
        identity["init"] = hashlib.sha256(np.ascontiguousarray(start, "<f8").data).hexdigest()
    del identity["verbose"]
    return identity


def _prepare(models: Sequence["Model"], table: Table, survey: Survey) -> Preparation:
    lead = models[0]
    scaling = fit_scaling(survey, lead.scale, table.schema.n_features, table.nodata)
    for model in models:
        model._set_features(table.schema, scaling)
    wide = scaling.widened(table.width)
    reach = np.abs(wide.to_scaled(survey.reach)).max()
    spread = (np.sqrt(survey.variance) / wide.divisor).max()
    # What weights and contexts leave out is computed too, so it must not overflow or vanish.
    unweighted = max((survey.length / wide.divisor).max() / 1e5, 1)
    contexts = (
        float(s.block.columns[name].max()) ** 3 for name, s in survey.samples.items() if name
    )
    sizes = reach, spread, survey.weight / survey.n_samples, unweighted, *contexts
    preparation = lead._preparation(table, *sizes)
    return replace(preparation, has_gaps=survey.has_gaps)


def _adopt(model: "Model", solution: Solution, problem: Problem, survey: Survey) -> None:
    model._adopt(solution, problem)
    if model._sorts_result():
        model._reorder(standard_order(solution.state[:, : model.n_features_in_]))
    model.history_ = np.array(solution.history)
    model.n_iter_, model.converged_ = len(solution.history), bool(solution.converged)
    model.n_samples_, model.n_skipped_ = survey.n_samples, survey.n_skipped


def _set_labels(model: "Model", problem: Problem, table: Table, labels: Any) -> None:
    if labels is not None:
        model.labels_ = table.frame.wrap(labels.reshape(table.sample_shape), "label")
    elif table.is_lazy:
        columns = {"context": table.columns[problem.context]} if problem.context else {}
        table = replace(table, columns=columns)
        model.labels_ = predicted(model._predictor(table, ["label"]), table, "label")
