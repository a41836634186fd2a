import os

import pytest

from schedulers.hosts import Processes, open_folder


@pytest.fixture(scope="session", autouse=True)
def tools():
    """Where `run` has installed Kubernetes and the operator."""
    if "SPECCLUST_TEST_TOOLS" not in os.environ:
        pytest.fail("start these tests with tests/schedulers/run, which isolates them")
    return os.environ["SPECCLUST_TEST_TOOLS"]


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    """One cache for all Pods, which would each compile the kernels afresh."""
    return open_folder(tmp_path_factory.mktemp("kernels") / "numba")
