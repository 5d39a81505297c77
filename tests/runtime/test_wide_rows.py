"""Very wide rows fit in the memory that the plan states."""

import subprocess
import sys

import numpy as np
import pytest
import zarr

SCRIPT = """
import sys, dask, numpy as np, dfuzzy
X = np.load(sys.argv[1]) if sys.argv[1].endswith("npy") else sys.argv[1]
with dask.config.set({"dfuzzy.memory-limit": "2GiB", "num_workers": 2}):
    for model in (dfuzzy.KMeans(4, random_state=0), dfuzzy.FuzzyCMeans(4, random_state=0)):
        planned = model.plan(X).peak_bytes
        assert model.fit(X).cluster_sizes_.tolist() == [125] * 4
with open("/proc/self/status") as status:
    print(planned, next(line for line in status if "VmHWM" in line).split()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize("chunks", [None, (20, 50_000), (500, 2000)])
def test_500_rows_of_50_000_features(chunks, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 50_000)) + rng.standard_normal((4, 50_000)).repeat(125, axis=0)
    path = tmp_path / ("a.zarr" if chunks else "a.npy")
    zarr.create_array(path, data=X, chunks=chunks, compressors=None) if chunks else np.save(path, X)
    done = subprocess.run([sys.executable, "-c", SCRIPT, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    planned, peak_kib = map(int, done.stdout.split())
    assert 1024 * peak_kib <= planned <= 2 * 2**30
