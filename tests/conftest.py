import os
import tempfile


def pytest_configure(config):
    """Tests start from an empty disk cache, and leave the user's alone."""
    folder = tempfile.TemporaryDirectory(prefix="wick-cache-")
    config.add_cleanup(folder.cleanup)
    os.environ["WICK_CACHE_DIR"] = folder.name


def pytest_addoption(parser):
    group = parser.getgroup("wick")
    group.addoption("--everything", action="store_true", help="run all cases, and not a share")
    group.addoption("--thin", type=int, default=1, help="take only one in so many of the share")
    group.addoption("--samples", type=int, help="the most samples of one conformance case")
    group.addoption("--journal", help="a file of outcomes, from which a later run resumes")
    group.addoption("--seed", type=int, default=0, help="chooses the share of conformance cases")
