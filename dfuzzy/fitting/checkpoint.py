"""Checkpoints: a folder with the result of every pass, from which a fit replays without reading.

`fit.json` says which fit it is, and `pass-N.npz` holds the small sums of the Nth pass. Another
version of dfuzzy may take other steps, so of its passes only the last centres are taken over.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np

import dfuzzy
from dfuzzy.fitting.rule import Iteration
from dfuzzy.fitting.samples import Progress
from dfuzzy.fitting.survey import Survey
from dfuzzy.runtime.jobs import Job, Sums

FORMAT_VERSION = 1
_MANIFEST = "fit.json"


class Checkpoint:
    """The passes that a fit has made so far."""

    def __init__(self, path: str | os.PathLike[str], parameters: Any, seed: int) -> None:
        """Open or start a checkpoint. One that exists overrides `seed` with its own."""
        if "://" in os.fspath(path):
            raise ValueError("checkpoint must be a folder on this machine, not a URL")
        self.path = Path(path).expanduser().absolute()
        self._own = {
            "format": FORMAT_VERSION,
            "written_by": dfuzzy.__version__,
            "parameters": parameters,
        }
        self._manifest: dict[str, Any] = self._own | {"seed": seed}
        self._replaying = (self.path / _MANIFEST).exists()
        if self._replaying:
            self._manifest = self._read_manifest(json.loads(json.dumps(parameters)))
        elif self.path.exists() and (
            self.path.is_file() or set(os.listdir(self.path)) - {"partial"}
        ):
            raise FileExistsError(f"{path} exists and is no checkpoint; choose another path")
        self.seed = int(self._manifest["seed"])
        self._is_ours = self._manifest["written_by"] == dfuzzy.__version__
        if not self._is_ours:
            self._manifest["inherited"] = max(self._numbers(), default=0)
        self._count = self._n_inherited = int(self._manifest.get("inherited", 0))

    def match(self, survey: Survey) -> None:
        """Note what data this is, or refuse it if the checkpoint is from other data."""
        data = _fingerprint(survey)
        if self._replaying and not self._is_same(self._manifest["data"], data):
            raise self._refusal("other data")
        if not (self._replaying and self._is_ours):
            self.path.mkdir(parents=True, exist_ok=True)
            with self._writing(_MANIFEST) as file:
                file.write(json.dumps(self._manifest | self._own | {"data": data}).encode())

    def progress(self) -> Progress | None:
        """Where the passes of other versions ended, if there are any."""
        states, history = dict[tuple[int, int], np.ndarray](), []
        for number in range(1, self._n_inherited + 1):
            found = [sums for sums in self._stored(number)[1] if "state" in sums]
            for index, sums in enumerate(found):
                states[len(found), index] = state = sums["state"]
                if sums.keys() == {"state", "objective", "moment", "mass"}:  # a step to the means
                    np.divide(sums["moment"], sums["mass"], out=state, where=sums["mass"] > 0)
                    history.append(float(sums["objective"].sum()))
        return Progress(list(states.values()), history * (len(states) == 1)) if states else None

    def replay(self, jobs: Sequence[Job]) -> list[Sums] | None:
        """The stored results of the next pass, if it was made before."""
        self._count += 1
        if self._replaying:
            kinds, results = self._stored(self._count)
            if kinds == _kinds(jobs):
                return results
            self._replaying = False  # the fit goes its own way from here
            for number in self._numbers():
                if number >= self._count:
                    (self.path / f"pass-{number}.npz").unlink()
        return None

    def record(self, jobs: Sequence[Job], results: Sequence[Sums]) -> None:
        """Store the results of the pass that `replay` did not have."""
        arrays: dict[str, Any] = {}
        for index, (job, sums) in enumerate(zip(jobs, results, strict=True)):
            where = {"state": job.state} if isinstance(job, Iteration) else {}
            arrays |= {f"{index}/{name}": x for name, x in (sums | where).items()}
        with self._writing(f"pass-{self._count}.npz") as file:
            np.savez(file, jobs=_kinds(jobs), **arrays)

    def _numbers(self) -> list[int]:
        return [int(file.stem.removeprefix("pass-")) for file in self.path.glob("pass-*.npz")]

    def _stored(self, number: int) -> tuple[list[str], list[Sums]]:
        """A pass's kinds of job and their results; none if its file is missing or damaged."""
        faults = FileNotFoundError, BadZipFile, ValueError, EOFError
        with suppress(*faults), np.load(self.path / f"pass-{number}.npz") as stored:
            results: list[Sums] = [{} for _ in stored["jobs"]]
            for key in set(stored) - {"jobs"}:
                index, name = key.split("/", 1)
                results[int(index)][name] = stored[key]
            return stored["jobs"].tolist(), results
        return [], []

    def _is_same(self, stored: Mapping[str, Any], data: Mapping[str, Any]) -> bool:
        # Another version draws another sample.
        same = stored["rows"] == data["rows"] and len(stored["mean"]) == len(data["mean"])
        same = same and (stored["sample"] == data["sample"] or not self._is_ours)
        noise = 1e-10 * np.array(data["deviation"])
        for name in ("mean", "deviation"):
            same = same and np.allclose(stored[name], data[name], rtol=1e-12, atol=noise)
        return bool(same and np.isclose(stored["weight"], data["weight"], rtol=1e-10, atol=0))

    @contextmanager
    def _writing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that appears whole or not at all."""
        partial = self.path / "partial"
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path / name)

    def _read_manifest(self, parameters: list[Mapping[str, Any]]) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads((self.path / _MANIFEST).read_bytes())
            origin = manifest["format"], manifest["written_by"]
        except (ValueError, KeyError, TypeError) as error:
            raise self._refusal("another program, or is damaged") from error
        if origin[0] > FORMAT_VERSION:
            raise self._refusal(f"dfuzzy {origin[1]}, in a later format")
        if len(manifest["parameters"]) != len(parameters):
            raise self._refusal("another set of models")
        for stored, given in zip(manifest["parameters"], parameters, strict=True):
            if origin[1] != dfuzzy.__version__ and given.get("m") == "auto":
                stored["m"] = "auto"  # `select` has stored the m that it chose
            for name, value in stored.items():
                if given.get(name) != value and repr(given.get(name)) != repr(value):  # NaN
                    raise self._refusal(f"other parameters ({name} was {str(value)[:60]})")
        return manifest

    def _refusal(self, origin: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self.path} is from {origin}; delete it, or choose another path"
        )


def _kinds(jobs: Sequence[Job]) -> list[str]:
    return [
        f"{type(job).__name__} {type(getattr(job, 'rule', None)).__name__} "
        f"{np.shape(getattr(job, 'state', 0))}"
        for job in jobs
    ]


def _fingerprint(survey: Survey) -> dict[str, Any]:
    digest = hashlib.sha256()
    for sample in survey.samples.values():
        columns = (x for _, x in sorted(sample.block.columns.items()))
        for array in (sample.positions, sample.block.values, *columns):
            digest.update(np.nan_to_num(np.ascontiguousarray(array, "<f8"), nan=np.inf))
    return {
        "rows": [survey.n_samples, survey.n_skipped],
        "sample": digest.hexdigest(),
        "weight": survey.weight,
        "mean": survey.mean.tolist(),
        "deviation": np.sqrt(survey.variance).tolist(),
    }
