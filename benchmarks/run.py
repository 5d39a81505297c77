"""Run benchmark suites in an environment of their own: python benchmarks/run.py [SUITE ...]

The peers go into benchmarks/.peers, and nothing into the environment that runs this.
"""

import argparse
import os
import subprocess
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / "benchmarks/.peers"
SUITES = [
    "passes",
    "fits",
    "family",
    "mixtures",
    "images",
    "spatial",
    "meanshift",
    "embeddings",
    "workers",
    "streaming",
    "stores",
    "shapes",
    "matrix",
    "startup",
]
ON_REQUEST = ["avx2", "billion"]
PEERS = [
    "dask-ml",
    "dipy",
    "faiss-cpu",
    "huggingface-hub",
    "mlpack",
    "safetensors",
    "moto[s3]",
    "flask",
    "flask-cors",
    "scikit-fuzzy",
    "scikit-learn-intelex; platform_machine == 'x86_64'",
    "soft-clustering",
    "superkmeans",
    "tribble-clustering",
    # What fuzzy-c-means needs, less its cap on NumPy.
    "pydantic",
]


def prepare():
    python, done = ENVIRONMENT / "bin/python", ENVIRONMENT / "installed"
    if not done.exists() or done.stat().st_mtime < (ROOT / "pyproject.toml").stat().st_mtime:
        venv.create(ENVIRONMENT, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run(
            [*install, "--editable", f"{ROOT}[nifti,parquet,plot,raster,remote]", *PEERS],
            check=True,
        )
        subprocess.run([*install, "--no-deps", "fuzzy-c-means>=2"], check=True)
        done.touch()
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES + ON_REQUEST)}")
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - {*SUITES, *ON_REQUEST}:
        parser.error(f"no suite {unknown.pop()!r}")
    python = prepare()
    # These two slow the peers' BLAS. A process per suite keeps thread limits from leaking.
    slow = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in slow}
    for suite in suites:
        subprocess.run([python, "-m", f"benchmarks.{suite}"], cwd=ROOT, env=environment, check=True)


if __name__ == "__main__":
    main()
