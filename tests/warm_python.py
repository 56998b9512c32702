"""Runs inside the TensorFlow runtime: imports TensorFlow once, then forks for each script. See running.py."""

import gc
import importlib.machinery
import json
import os
import random
import runpy
import sys
import tempfile
import types


def serve():
    """Answer requests until the pipe closes. Returns a request only in the child that has to run it."""
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.argv[1] == "tf2":
        importlib.import_module("npumigrate.simulator.tf2_shim").install()
    for module in ("tensorflow", "tensorflow.contrib.slim"):
        importlib.import_module(module)
    assert sys.modules["tensorflow"].estimator.Estimator
    gc.freeze()
    for line in requests:
        request = json.loads(line)
        if "poll" in request:
            answer = exit_status(request["poll"])
        else:
            answer = os.fork()
            if not answer:
                requests.close()
                answers.close()
                return request
        print(json.dumps(answer), file=answers)
    os._exit(0)


def exit_status(child):
    """Return the status as `Popen.poll` does: None while the child runs, and negative after a signal."""
    pid, status = os.waitpid(child, os.WNOHANG)
    if not pid:
        return None
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)


def set_up_child(request):
    """Give the forked process the state that a fresh interpreter would have, and start the simulator."""
    os.setsid()
    for descriptor, path in enumerate(request["output"], 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None
    sys.dont_write_bytecode = "PYTHONDONTWRITEBYTECODE" in os.environ
    random.seed()
    sys.modules["numpy"].random.seed()
    # NumPy took `open` at its import, which in a fresh interpreter comes after the sandbox's patch.
    sys.modules["numpy"].lib._datasource._file_openers._file_openers[None] = lambda *a, **k: open(*a, **k)  # noqa: SIM115
    added = [entry for entry in os.environ["PYTHONPATH"].split(os.pathsep)[1:] if entry not in sys.path]
    sys.path[:1] = added
    sys.modules["npumigrate.simulator.launcher"].start(0)


def run(command):
    sys.modules["warm_python"] = sys.modules["__main__"]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if command[0] == "-m":
        sys.argv[:] = ["-m", *command[2:]]
        sys.path.insert(0, os.getcwd())
        runpy._run_module_as_main(command[1])
        return
    sys.argv[:] = command
    sys.path.insert(0, os.path.dirname(os.path.realpath(command[0])))
    main.__file__ = command[0]
    with open(command[0], "rb") as file:
        code = compile(file.read(), command[0], "exec")
    exec(code, vars(main))


accepted = serve()
set_up_child(accepted)
run(accepted["command"])
