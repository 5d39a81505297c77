import os
from pathlib import Path

import dask
import pytest
import yaml

from tests.stores import new_model, write_scene

if "STATE" not in os.environ or "SLURM_CONF" not in os.environ:
    pytest.exit("these tests need their servers; run them with `make test-system`")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("input") / "scene.zarr")


@pytest.fixture(scope="session")
def expected(store):
    with dask.config.set(scheduler="threads", num_workers=2):
        return new_model().fit(store)


@pytest.fixture(scope="session")
def shipped():
    """The settings of a file in cluster_configs, with some of them changed."""

    def settings(kind, **changes):
        path = Path(__file__).parents[1] / f"cluster_configs/{kind}.yaml"
        return yaml.safe_load(path.read_text()) | changes

    return settings
