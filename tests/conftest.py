"""Options and fixtures for all tests."""

import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot
from matplotlib.figure import Figure

from tests.helpers.dependencies import import_optional

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--runslow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--runslow"):
        slow_items = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow_items)
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture
def torch():
    return import_optional("torch")


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
