"""Checkpoints: a folder with the result of every pass, from which a fit replays without reading.

`fit.json` says which fit it is, and `pass-N.npz` holds the small sums of the Nth pass.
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
from dfuzzy.fitting.opening import Survey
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
        self._manifest = {
            "format": FORMAT_VERSION,
            "written_by": dfuzzy.__version__,
            "parameters": parameters,
            "seed": seed,
        }
        self._count = 0
        self._replaying = (self.path / _MANIFEST).exists()
        if self._replaying:
            self._manifest = self._read_manifest(json.loads(json.dumps(parameters)))
        elif self.path.exists() and (
            self.path.is_file() or set(os.listdir(self.path)) - {"partial"}
        ):
            raise FileExistsError(f"{path} exists and is no checkpoint; choose another path")
        self.seed = int(self._manifest["seed"])

    def match(self, survey: Survey) -> None:
        """Note what data this is, or refuse it if the checkpoint is from other data."""
        data = _fingerprint(survey)
        if not self._replaying:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._writing(_MANIFEST) as file:
                file.write(json.dumps(self._manifest | {"data": data}).encode())
            return
        stored = self._manifest["data"]
        same = stored["rows"] == data["rows"] and stored["sample"] == data["sample"]
        noise = 1e-10 * np.sqrt(survey.variance)
        for name in ("mean", "deviation") if same else ():
            same = same and np.allclose(stored[name], data[name], rtol=1e-12, atol=noise)
        if not same or not np.isclose(stored["weight"], data["weight"], rtol=1e-10, atol=0):
            raise self._refusal("other data")

    def replay(self, jobs: Sequence[Job]) -> list[Sums] | None:
        """The stored results of the next pass, if it was made before."""
        self._count += 1
        file = self.path / f"pass-{self._count}.npz"
        if self._replaying and file.exists():
            # A damaged file costs its pass and those after it, and no more.
            with suppress(BadZipFile, ValueError, EOFError), np.load(file) as stored:
                if stored["jobs"].tolist() == _kinds(jobs):
                    results: list[Sums] = [{} for _ in jobs]
                    for key in set(stored) - {"jobs"}:
                        index, name = key.split("/", 1)
                        results[int(index)][name] = stored[key]
                    return results
        if self._replaying:  # the fit goes its own way from here
            self._replaying = False
            for later in self.path.glob("pass-*.npz"):
                if int(later.stem.removeprefix("pass-")) >= self._count:
                    later.unlink()
        return None

    def record(self, jobs: Sequence[Job], results: Sequence[Sums]) -> None:
        """Store the results of the pass that `replay` did not have."""
        arrays: dict[str, Any] = {
            f"{index}/{name}": x for index, sums in enumerate(results) for name, x in sums.items()
        }
        with self._writing(f"pass-{self._count}.npz") as file:
            np.savez(file, jobs=_kinds(jobs), **arrays)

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
        if origin != (FORMAT_VERSION, dfuzzy.__version__):  # another may take other steps
            raise self._refusal(f"dfuzzy {origin[1]}")
        if len(manifest["parameters"]) != len(parameters):
            raise self._refusal("another set of models")
        for stored, given in zip(manifest["parameters"], parameters, strict=True):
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
