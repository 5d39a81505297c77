import pytest
from distributed import LocalCluster

from tests.conftest import LOOPBACK


@pytest.fixture(scope="module")
def cluster():
    """These tests count what a scheduler holds, so no other module may leave tasks on it."""
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers:
        yield workers
