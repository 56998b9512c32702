"""Keeps a script from changing the user's files: whatever it writes goes to an overlay."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import Any

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import Reach
from npumigrate.simulator.patching import KERAS_PACKAGES, after_import, wrap
from npumigrate.simulator.probe import Probe
from npumigrate.simulator.sandbox import file_hooks, graph_paths, landlock, redirection
from npumigrate.simulator.sandbox.overlay import SMALL_FILE_BYTES, Overlay
from npumigrate.simulator.sandbox.redirection import PathUse, redirect

_CONFINED = "NPUMIGRATE_CONFINED"
_WRITING_COMMAND = re.compile(r"(^|[\s;&|(/])(rm|cp|mv|ln|mkdir|rmdir|touch|tee|tar|g?unzip|rsync|wget|curl)\s|>")
_WORD = re.compile(r"""[^\s'"`;|&<>()=]+""")


def create(options: dict[str, Any]) -> Probe:
    redirection.overlay = Overlay(options["folder"])
    if options["confine"] and _CONFINED not in os.environ:  # Child processes inherit it.
        os.environ[_CONFINED] = "1"
        # The C library makes the semaphores of multiprocessing in /dev/shm, so only the overlay protects that.
        landlock.confine_writes([options["folder"], os.path.dirname(plan.current.records), "/dev", "/proc"])
    file_hooks.install()
    sys.path_hooks.insert(0, file_hooks.import_from_view)
    sys.path_importer_cache.clear()
    wrap(os, "system", lambda original, command: original(_redirect_command(command)))
    after_import("subprocess", lambda module: wrap(module.Popen, "__init__", _start_process))
    after_import(
        "tensorflow.python.framework.ops",
        lambda module: wrap(module.Graph, "_create_op_internal", graph_paths.redirect_constant),
    )
    # A download would be thrown away with the overlay, so a dataset in Keras's cache is used as it is.
    for keras in KERAS_PACKAGES:
        after_import(keras + ".utils.data_utils", _trust_cache)
    return _Sandbox()


def _trust_cache(module: Any) -> None:
    if hasattr(module, "validate_file"):
        wrap(module, "validate_file", lambda *_, **__: True)


class _Sandbox(Probe):
    def replace_feed(self, reach: Reach, value: Any) -> Any:
        use = graph_paths.checkpoint_use(reach) if isinstance(value, (str, bytes)) else None
        return redirect(value, use) if use else value


def _start_process(original: Any, process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
    if kwargs.get("cwd"):
        kwargs["cwd"] = redirect(kwargs["cwd"], PathUse.CHANGE)
    if isinstance(args, (list, tuple)):
        if _WRITING_COMMAND.search(" ".join(map(str, args))):
            args = [args[0], *(_redirect_word(str(word)) for word in args[1:])]
    else:
        args = _redirect_command(args)
    original(process, args, *rest, **kwargs)


def _redirect_command(command: Any) -> Any:
    """Redirect each word that may be a path, in a command such as `rm -rf /logs` or `cp model.py /logs`."""
    if not isinstance(command, str) or not _WRITING_COMMAND.search(command):
        return command
    return _WORD.sub(lambda word: _redirect_word(word.group()), command)


def _redirect_word(word: str) -> str:
    path = os.path.expanduser(word)
    is_program = os.path.isfile(path) and os.access(path, os.X_OK) and os.path.dirname(path).endswith("bin")
    if is_program or word.startswith(("-", "$")):
        return word
    if os.path.isdir(path):
        with redirection.suspended(), contextlib.suppress(OSError):
            redirection.overlay.copy_small_files(path)
    small = os.path.isfile(path) and os.path.getsize(path) <= SMALL_FILE_BYTES
    view: str = redirect(path, PathUse.CHANGE if small else PathUse.ENTRY)
    return word if view == path else view
