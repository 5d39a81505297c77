"""How long the command line takes to start, and to compile."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_iris

import dfuzzy
from benchmarks.common import Table, best, once


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(
        command, env=os.environ | environment, capture_output=True, check=True
    )


def main():
    compileall.compile_dir(Path(dfuzzy.__file__).parent, quiet=1)  # as pip does for a wheel
    table = Table("Starting up", "Command", "Seconds", "In imports")
    imports = best(python("-c", "import sklearn, xarray, distributed"), budget=8)

    def add(name, seconds):
        table.add(name, seconds, seconds / imports)

    add("`import sklearn, xarray, distributed`", imports)
    add("`dfuzzy --help`", best(python("-m", "dfuzzy", "--help")))
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(load_iris().data, columns=list("abcd")).to_csv(f"{folder}/in.csv", index=False)
        files = f"{folder}/in.csv", f"{folder}/out.csv"
        fit = python(
            "-m", "dfuzzy", "fit", *files, "--clusters=3", "--overwrite", NUMBA_CACHE_DIR=folder
        )
        seconds, first = once(fit)
        assert b"compiling" in first.stderr
        add("`dfuzzy fit` on a small CSV, the first time ever", seconds)
        add("`dfuzzy fit` on a small CSV", best(fit, budget=8))


if __name__ == "__main__":
    main()
