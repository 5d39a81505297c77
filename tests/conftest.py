import itertools
import os
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import load_iris

# The first example of a test may compile kernels, hence no deadline.
hypothesis.settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """Fits with `random_state=None` differ from one another, but not from run to run."""
    fresh, seeds = np.random.default_rng, itertools.count(1000)
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed=None: fresh(next(seeds) if seed is None else seed)
    )


@pytest.fixture(scope="session")
def iris():
    data = load_iris().data
    data.flags.writeable = False
    return data


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's data, which the repository does not hold."""
    if "DFUZZY_TEST_DATA" not in os.environ:
        pytest.skip("DFUZZY_TEST_DATA is not set")
    return Path(os.environ["DFUZZY_TEST_DATA"])


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers:
        yield workers


@pytest.fixture
def client(cluster):
    """The active client of two real worker processes."""
    with Client(cluster) as connected:
        yield connected
