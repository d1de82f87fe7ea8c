"""Fixtures and settings for all tests."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import SHARED

# Two test processes share two cores, and training threads that wait for each other waste them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("THREATSIFT_CONFIG", None)

settings.register_profile(
    "quick",
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the real data in ../shared is not here")
    return SHARED


@pytest.fixture(scope="session")
def captures(data):
    return data / "captures"
