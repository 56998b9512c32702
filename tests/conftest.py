import compileall
import os
import venv

import pytest

from npumigrate.execution.runtime import RuntimeRequest, get_runtime
from npumigrate.execution.runtime.base import download_python
from npumigrate.execution.runtime.cache import cached_environment
from npumigrate.execution.runtime.model import interpreter_in


def pytest_configure(config):
    # Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile npumigrate again.
    for package in ("npumigrate", "rules"):
        compileall.compile_dir(config.rootpath / package, quiet=2)


@pytest.fixture(scope="session")
def runtime():
    """The real TensorFlow runtime, from the user's cache. Parallel workers share one install."""
    return get_runtime(RuntimeRequest(kind=os.environ.get("NPUMIGRATE_TEST_RUNTIME") or None))


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """This Python with no packages. Generated code must need none, and it starts faster."""
    prefix = tmp_path_factory.mktemp("bare")
    venv.create(prefix, symlinks=os.name != "nt")
    return interpreter_in(prefix)


@pytest.fixture(scope="session")
def python27():
    """A real Python 2.7, kept in the same cache."""
    return interpreter_in(cached_environment("py27", (), lambda prefix: download_python("2.7", "conda-forge", prefix)))
