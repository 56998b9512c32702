import os

import pytest

from npumigrate.execution.runtime import RuntimeRequest, get_runtime


@pytest.fixture(scope="session")
def runtime():
    """The real TensorFlow runtime, from the user's cache. Parallel workers share one install."""
    return get_runtime(RuntimeRequest(kind=os.environ.get("NPUMIGRATE_TEST_RUNTIME") or None))
