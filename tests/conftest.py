import multiprocessing
import os

import pytest
from hypothesis import HealthCheck, settings

from benchmarks import datasets

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("SKOOB_EXAMPLES", 25)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
multiprocessing.set_forkserver_preload(["tests.preload"])


@pytest.fixture(scope="session")
def real_data():
    """Load a real data set by name, or skip the test if the data folder lacks it."""

    def load(name):
        if name not in datasets.files():
            pytest.skip(f"{name} is not in the data folder")
        return datasets.load(name)

    return load
