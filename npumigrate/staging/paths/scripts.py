"""Whether a script is a job that trains or predicts, judged by what it calls."""

from __future__ import annotations

import ast

from npumigrate.frameworks.names import TENSORFLOW_PACKAGES, package_of
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.staging.paths.accesses import SAVING_WORDS, Role
from npumigrate.staging.paths.result import WalkResult

_TRAINING_METHODS = frozenset(
    ("minimize", "apply_gradients", "fit_generator", "train_on_batch", "train_and_evaluate", "create_train_op",
     "optimize_loss")
)  # fmt: skip
# These mean training only in one of the packages below.
_COMMON_TRAINING_METHODS = frozenset(("fit", "train", "compile"))
_TRAINING_PACKAGES = frozenset(("tensorflow", "keras", "npu_bridge", "tflearn", "tensorlayer"))
_RUNNER_ENDINGS = ("Session", "Supervisor", "SessionManager", "Estimator", "evaluate_once", "evaluation_loop")
_PREDICTION_STARTS = ("predict", "evaluate")
_TESTS = ("tensorflow.test.main", "unittest.main", "pytest.main", "absl.testing.absltest.main")


def is_job_word(word: str) -> bool:
    """Returns whether a call with this last name, such as `minimize` or `Session`, can make a script a job."""
    if word in _TRAINING_METHODS or word in _COMMON_TRAINING_METHODS or word in SAVING_WORDS:
        return True
    return word.endswith(_RUNNER_ENDINGS) or word.startswith(_PREDICTION_STARTS)


def may_be_job(script: Module) -> bool:
    """Returns False where no walk is needed, because no file of the program names a call that makes a job."""
    return _has_job_word(script) or any(map(_has_job_word, script.program.imported))


@per_module
def _has_job_word(module: Module) -> bool:
    words = {node.attr for node in module.nodes(ast.Attribute)}
    words.update(alias.name for alias in module.nodes(ast.alias))
    if "*" in words:
        words.update(module.identifiers)
    if any(map(is_job_word, words)):
        return True
    # These two can reach a function or a file that the code does not name.
    return "import_module" in words or bool(module.calls_named("getattr"))


def trains(walk: WalkResult) -> bool:
    return any(access.role is Role.SAVE for access in walk.accesses) or any(map(_is_training_call, walk.called))


def _is_training_call(name: str) -> bool:
    owner, _, last = name.rpartition(".")
    if last in _TRAINING_METHODS:
        return not name.startswith("scipy.")
    if last not in _COMMON_TRAINING_METHODS:
        return False
    if name.startswith("?"):
        return last == "compile"
    return "." in owner and package_of(name) in _TRAINING_PACKAGES


def _runs_a_model(name: str) -> bool:
    owner, _, last = name.rpartition(".")
    if last.endswith(_RUNNER_ENDINGS) and name.startswith(("tensorflow.", "npu_bridge.")):
        return True
    return last.startswith(_PREDICTION_STARTS) and "keras." in owner


def is_job(script: Module, walk: WalkResult) -> bool:
    """Returns False for a test, a converter of data, and a front end that only imports the model."""
    if any(name in _TESTS or name.endswith("googletest.main") for name in walk.called):
        return False
    if not walk.is_complete:
        # The training may be in the part that was not walked.
        files = (script.original, *script.original.program.imported)
        return any(file.imported_packages & TENSORFLOW_PACKAGES for file in files)
    roles = {access.role for access in walk.accesses}
    imports_tensorflow = bool(script.original.imported_packages & TENSORFLOW_PACKAGES)
    if trains(walk):
        return imports_tensorflow or bool(roles & {Role.SAVE, Role.RESUME, Role.DATASET, Role.CACHE})
    converts = Role.RESTORE not in roles and any(name.endswith(".TFRecordWriter") for name in walk.called)
    return imports_tensorflow and not converts and any(map(_runs_a_model, walk.called))
