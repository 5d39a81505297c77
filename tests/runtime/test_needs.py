"""The plan counts what a fit holds beside the rows."""

import dask
import dask.array as da
import numpy as np
import pytest

from dfuzzy import KMeans
from dfuzzy.runtime.memory import PROCESS_BYTES, Needs, current_machines, plan_memory
from dfuzzy.runtime.passes import Passes

MIB = 2**20
LAZY = da.zeros((2**26, 8), chunks=(2**19, 8))  # 128 blocks of 32 MiB


@pytest.fixture(autouse=True)
def limits():
    with dask.config.set({"dfuzzy.memory-limit": "2GiB", "num_workers": 2}):
        yield


def table_of(X):
    return KMeans(2).read(X, {}, None)


def plan_of(X, *needs):
    return plan_memory(table_of(X), current_machines(), needs=Needs(*needs))


def test_needs_come_out_of_the_resident_blocks():
    plain = plan_of(LAZY)
    assert plan_of(LAZY, 160 * MIB).n_resident == plain.n_resident - 5
    both = plan_of(LAZY, 160 * MIB, 32 * MIB)
    assert both.n_resident == plain.n_resident - 5 - (2 + 7)  # two threads, seven levels
    assert both.peak_bytes == plain.peak_bytes <= 0.6 * 2048 * MIB
    assert str(both).splitlines()[-3:] == [
        "sample    160.00 MiB in this process",
        "sums      32.00 MiB for each task, with its scratch",
        "peak      1.17 GiB in this process",
    ]


def test_the_peak_of_rows_in_memory():
    plan = plan_of(np.zeros((2**17, 8)), 100 * MIB, 10 * MIB)
    assert plan.peak_bytes == PROCESS_BYTES + (8 + 100 + 2 * 10) * MIB


@pytest.mark.parametrize("needs", [Needs(client_bytes=2**31), Needs(task_bytes=2**31)], ids=str)
@pytest.mark.parametrize("X", [LAZY, np.eye(8), da.eye(8).persist()], ids=["lazy", "numpy", "kept"])
def test_needs_that_cannot_fit_are_refused(X, needs):
    with pytest.raises(MemoryError, match=r"sample and sums .* fewer clusters"):
        Passes(table_of(X), needs=needs)


def test_on_a_cluster_the_sample_is_this_process_s_to_hold(client):
    assert plan_of(LAZY, 2**30).peak_bytes == plan_of(LAZY).peak_bytes
    assert str(plan_of(LAZY)).endswith("on each worker")
    with pytest.raises(MemoryError, match=r"sample needs 3\.00 GiB in this process"):
        plan_of(LAZY, 3 * 2**30)
