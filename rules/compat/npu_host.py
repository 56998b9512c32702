"""Report what a training job on an NPU host does not have.

That is NVIDIA's tools, a display, a keyboard, and the variables such as `RANK_ID` that only a launcher for several
devices sets. A use is a blocker if every run of the script reaches it, and it then stops or hangs the job. Otherwise
it is advice, once for each of these four in a file.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.configs.options import constant
from npumigrate.frameworks.ranks import hccl_calls
from npumigrate.rule_api import Finding, Module, Phase, Settings, is_suppressed
from npumigrate.semantics.call_graph import always_runs
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, last_name, package_of

from ._conditions import terms_of
from ._uses import item_of

PHASE = Phase.CHECK
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import os
import subprocess

import tensorflow as tf

rank = int(os.environ["RANK_ID"])
print(subprocess.check_output(["nvidia-smi", "-L"]))
"""

# These raise if the program is missing. The others do so only without a shell.
_CHECKED_COMMANDS = frozenset(("subprocess.check_output", "subprocess.check_call"))
_DIRECT_COMMANDS = frozenset(("subprocess.run", "subprocess.call", "subprocess.Popen"))
_COMMANDS = _CHECKED_COMMANDS | _DIRECT_COMMANDS | {"os.system", "os.popen", "subprocess.getoutput"}
_GPU_PACKAGES = frozenset(("GPUtil", "gpustat", "nvgpu", "nvidia_smi", "py3nvml", "pynvml", "setGPU"))
_NEEDS_A_GPU = frozenset(
    ("GPUtil.getFirstAvailable", "nvidia_smi.nvmlInit", "py3nvml.py3nvml.nvmlInit", "pynvml.nvmlInit")
)
_WINDOWS = frozenset(("cv2.imshow", "cv2.namedWindow", "tkinter.Tk", "Tkinter.Tk"))
_PLOTS = frozenset(("matplotlib.pyplot.show", "matplotlib.pylab.show", "pylab.show"))
_BACKEND_CHOICES = frozenset(("matplotlib.use", "matplotlib.pyplot.switch_backend"))
_WINDOW_BACKENDS = ("tk", "qt", "gtk", "wx", "macosx")
# Other gym environments may render as text.
_DRAWN_GAMES = ("CartPole", "MountainCar", "Pendulum", "Acrobot", "LunarLander", "BipedalWalker", "Pong", "Breakout")
_KEYBOARD = frozenset(("builtins.input", "six.moves.input", "getpass.getpass", "pdb.set_trace", "ipdb.set_trace"))
_LAUNCHER_VARIABLES = ("RANK_ID", "RANK_SIZE", "RANK_TABLE_FILE", "DEVICE_ID", "ASCEND_DEVICE_ID")


class _Need(NamedTuple):
    node: ast.AST
    message: str
    # Reaching it stops or hangs the job.
    is_fatal: bool


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for search in (_nvidia_tools, _display, _keyboard, _launcher_variables):
        needs = [need for need in search(module) if not is_suppressed(module, "npu-host", need.node)]
        needs.sort(key=lambda need: start_of(need.node))
        blockers = [need for need in needs if need.is_fatal and _stops_every_run(module, need.node)]
        for need in blockers:
            yield Finding(need.node, need.message)
        if needs and not blockers:
            yield Finding(needs[0].node, needs[0].message, advice=True)


def _stops_every_run(module: Module, node: ast.AST) -> bool:
    return not _is_in_try(module, node) and always_runs(module, node) and is_entry_script(module)


def _is_in_try(module: Module, node: ast.AST) -> bool:
    return any(isinstance(outer, ast.Try) and outer.handlers for outer in module.ancestors(node))


def _nvidia_tools(module: Module) -> Iterator[_Need]:
    remedy = "Remove it, or skip it on the NPU, where ASCEND_DEVICE_ID chooses the device and npu-smi shows it."
    for call in module.calls_to(_COMMANDS):
        command = argument(call, "args", 0)
        sources = [value.node for value in module.values(command)] if command else []
        if any("nvidia-smi" in term for node in sources if isinstance(node, ast.expr) for term in terms_of(node)):
            is_direct = module.is_surely(call.func, _DIRECT_COMMANDS) and not argument(call, "shell")
            is_fatal = is_direct or module.is_surely(call.func, _CHECKED_COMMANDS)
            yield _Need(call, f"An NPU host has no nvidia-smi. {remedy}", is_fatal)
    if module.imported_packages.isdisjoint(_GPU_PACKAGES):
        return
    for alias, target in module.import_targets.items():
        package = package_of(target)
        if package in _GPU_PACKAGES:
            # setGPU asks for the GPUs as soon as it is imported.
            yield _Need(alias, f"{package} needs an NVIDIA driver. {remedy}", is_fatal=package == "setGPU")
    for call in module.calls_to(_NEEDS_A_GPU):
        yield _Need(call, f"This call needs an NVIDIA driver. {remedy}", is_fatal=True)


def _display(module: Module) -> Iterator[_Need]:
    problem = "A job on an NPU host has no display"
    for call in module.calls_to(_WINDOWS):
        yield _Need(call, f"{problem}, so this window cannot open. Write the picture to a file.", is_fatal=True)
    for call in module.calls_to(_BACKEND_CHOICES):
        backend = constant(module, call.args[0]) if call.args else None
        if isinstance(backend, str) and backend.lower().startswith(_WINDOW_BACKENDS):
            is_fatal = any(map(module.reads_by_word.get, ("figure", "plot", "subplots", "imshow", "show")))
            yield _Need(call, f'{problem}, which this backend needs. Choose "Agg", and use savefig().', is_fatal)
    for call in module.calls_to({"gym.make().render", "gym.make().unwrapped.render"}):
        mode = argument(call, "mode", 0)
        if not argument(call, "close") and (mode is None or constant(module, mode) == "human"):
            yield _Need(call, f"{problem} for render(). Skip it while training.", _makes_a_drawn_game(module))
    if not module.source.is_notebook:
        for call in module.calls_to(_PLOTS):
            is_in_loop = any(isinstance(outer, ast.For | ast.While) for outer in module.ancestors(call))
            if is_in_loop or always_runs(module, call):
                yield _Need(call, f"{problem}, so nobody sees this plot. Use savefig().", is_fatal=False)


def _makes_a_drawn_game(module: Module) -> bool:
    games = [constant(module, call.args[0]) for call in module.calls_to({"gym.make"}) if call.args]
    return bool(games) and all(isinstance(game, str) and game.startswith(_DRAWN_GAMES) for game in games)


def _keyboard(module: Module) -> Iterator[_Need]:
    calls = list(module.calls_to(_KEYBOARD))
    calls += [call for call in module.calls_named("raw_input") if isinstance(call.func, ast.Name)]
    message = "A job has no keyboard, so this fails or waits for ever. Take the answer from a command-line option."
    for call in dict.fromkeys(calls):
        yield _Need(call, message, is_fatal=not module.source.is_notebook)


def _launcher_variables(module: Module) -> Iterator[_Need]:
    for node, key in _required_variables(module):
        name = constant(module, key)
        if name not in _LAUNCHER_VARIABLES or _is_in_try(module, node) or _is_provided_for(module, name):
            continue
        # A job that is written for several devices needs a launcher anyway.
        if any(hccl_calls(file) for file in module.program.related):
            continue
        remedy = "Set it when you start the job."
        if name != "RANK_TABLE_FILE":
            default = "1" if name == "RANK_SIZE" else "0"
            remedy = f'Write os.getenv("{name}", "{default}").'
        yield _Need(node, f"A run on one device need not have {name}, and then this fails. {remedy}", is_fatal=True)


def _required_variables(module: Module) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yields `os.environ[key]` and `int(os.getenv(key))`, each with its key."""
    for read in reads_of(module, "environ"):
        item = item_of(module, read)
        if item and isinstance(item.ctx, ast.Load) and module.resolve(read) == "os.environ":
            yield item, item.slice
    if not (reads_of(module, "environ") or reads_of(module, "getenv")):
        return
    for call in module.calls_to({"os.getenv", "os.environ.get"}):
        if len(call.args) == 1 and not call.keywords and _is_needed_at_once(module, call):
            yield call, call.args[0]


def _is_needed_at_once(module: Module, call: ast.Call) -> bool:
    outer = module.parent(call)
    is_converted = isinstance(outer, ast.Call) and last_name(outer.func) in ("int", "float")
    return is_converted or isinstance(outer, ast.Attribute)


def _is_provided_for(module: Module, name: str) -> bool:
    """Whether the program sets a variable, or tests whether it is there."""
    for file in module.program.related:
        if not (reads_of(file, "environ") or reads_of(file, "getenv")):
            continue
        for node in file.nodes(ast.Constant):
            if node.value == name and _sets_or_tests(file, node):
                return True
    return False


def _sets_or_tests(module: Module, key: ast.Constant) -> bool:
    outer = module.parent(key)
    if isinstance(outer, ast.Subscript):
        return isinstance(outer.ctx, ast.Store)
    if isinstance(outer, ast.Call):
        is_tested = isinstance(module.parent(outer), ast.If | ast.IfExp | ast.Compare | ast.BoolOp | ast.UnaryOp)
        return is_tested or last_name(outer.func) == "setdefault"
    return isinstance(outer, ast.Compare)
