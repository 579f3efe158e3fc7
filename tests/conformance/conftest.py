"""Without --everything, each test takes a seeded share of its cases."""

import pytest
import torch

from journal import Journal
from share import Share


def pytest_configure(config):
    if path := config.getoption("journal"):
        config.pluginmanager.register(Journal(path))


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("cases")
    if marker is not None:
        cases, one_in = marker.args[0], marker.kwargs["one_in"]
        share = Share(metafunc.config)
        names = [name for name in cases if share.takes(name, one_in(name))]
        metafunc.parametrize("case", [cases[name] for name in names], ids=names)


@pytest.fixture
def share(request):
    torch.manual_seed(0)
    return Share(request.config)
