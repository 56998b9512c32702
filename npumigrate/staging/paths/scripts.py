"""Whether a script is a job that trains or predicts, going by what its run calls."""

from __future__ import annotations

import re

from npumigrate.frameworks.names import TENSORFLOW_PACKAGES
from npumigrate.semantics.module import Module
from npumigrate.staging.paths.accesses import Role
from npumigrate.staging.paths.trace import Trace

_TRAINS = re.compile(
    r"\.(minimize|apply_gradients|fit_generator|train_on_batch|train_and_evaluate|create_train_op|optimize_loss)$"
    r"|^(tensorflow|keras|npu_bridge|tflearn|tensorlayer)\..*\.(fit|train|compile)$|^\?.*\.compile$"
)
_RUNS = re.compile(
    r"^(tensorflow|npu_bridge)\..*(Session|Supervisor|SessionManager|Estimator|evaluate_once|evaluation_loop)$"
    r"|keras\..*\.(predict\w*|evaluate\w*)$"
)
_TESTS = ("tensorflow.test.main", "unittest.main", "pytest.main", "absl.testing.absltest.main")


def trains(trace: Trace) -> bool:
    saves = any(access.role is Role.SAVE for access in trace.accesses)
    return saves or any(_TRAINS.search(name) and not name.startswith("scipy.") for name in trace.called)


def is_job(script: Module, trace: Trace) -> bool:
    """Not a test, a converter of data, or a front end that only imports the model."""
    if any(name in _TESTS or name.endswith("googletest.main") for name in trace.called):
        return False
    roles = {access.role for access in trace.accesses}
    is_direct = bool(script.original.imported_packages & TENSORFLOW_PACKAGES)
    if trains(trace):
        return is_direct or bool(roles & {Role.SAVE, Role.RESUME, Role.DATASET, Role.CACHE})
    converts = Role.RESTORE not in roles and any(name.endswith(".TFRecordWriter") for name in trace.called)
    return is_direct and not converts and any(map(_RUNS.search, trace.called))
