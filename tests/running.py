"""Runs a script on real TensorFlow with the simulator's stand-ins, cheaply.

    from running import run_script, run_source

    def test_session_is_configured(tmp_path):
        outcome = run_source(migrated_text, tmp_path)
        assert outcome.stdout == "3.0\\n"
        assert [session.on_npu for session in outcome.sessions] == [True]

The result is an `Outcome` (npumigrate/execution/records.py): `status`, `stdout`, `stderr`, `steps`,
`events(events.COPY)`, and `sessions`, each with `optimizers`, `remapping`, `memory_optimization`, `options`,
`on_npu`, `ran`, `where` and the whole config as `text`.

Each pytest worker imports TensorFlow once and forks for every script, which saves seconds a run. So a script
starts with TensorFlow and slim already loaded: pass `cold=True` to test the order of imports.
"""

import atexit
import contextlib
import functools
import json
import os
import subprocess
import threading
from dataclasses import replace
from pathlib import Path
from unittest import mock

from npumigrate import simulator
from npumigrate.execution import launch as launching
from npumigrate.execution import processes
from npumigrate.execution.runtime import RuntimeRequest, get_runtime

_cold_spawn = processes.spawn
_lock = threading.Lock()


def run_script(script, *args, **options):
    """Run a file in its own folder, and fail the test with its stderr unless it exits with 0.

    Options: `cwd`, `env`, `obs_root`, `steps`, `timeout`; `check=False` to accept any status;
    `seeded=True` to make an unseeded script repeat itself, as `verify` does; `horovod=True` to add the
    Horovod stand-in; `stand_ins=False` to run without npu_bridge, hccl and moxing; `cold=True`; `probes`.
    """
    return run_ranks(script, *args, ranks=None, **options)[0]


def run_source(source, folder, *args, **options):
    """Write text or bytes to `folder`/main.py and run that."""
    script = Path(folder) / "main.py"
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_bytes(source if isinstance(source, bytes) else source.encode())
    return run_script(script, *args, **options)


def run_ranks(
    script,
    *args,
    ranks=2,
    cwd=None,
    check=True,
    seeded=False,
    horovod=False,
    stand_ins=True,
    cold=False,
    **options,
):
    """Run a job of several processes over the hccl stand-in, and return each rank's outcome."""
    script = Path(script).absolute()
    packages = []
    if stand_ins:
        packages += launching.NPU_STAND_INS
    if horovod:
        packages += launching.HOROVOD_STAND_IN
    options.setdefault("timeout", 180)
    one = launching.Launch([str(script), *map(str, args)], Path(cwd or script.parent), **options)
    one = replace(
        one,
        env={name: str(value) for name, value in one.env.items()},
        probes={"seeding": {}, **one.probes} if seeded else one.probes,
        stand_ins=packages,
    )
    starts = contextlib.nullcontext() if cold else warm_starts()
    with launching.scratch_folder() as folder, starts:
        launches = launching.as_ranks(one, ranks, folder) if ranks else [one]
        outcomes = launching.launch_all(real_runtime(), launches)
    for outcome in outcomes:
        assert not outcome.timed_out, f"{script} timed out:\n{outcome.stderr[-4000:]}"
        assert outcome.status == 0 or not check, f"{script} exited with {outcome.status}:\n{outcome.stderr[-4000:]}"
    return outcomes


@functools.cache
def real_runtime():
    return get_runtime(RuntimeRequest(kind=os.environ.get("NPUMIGRATE_TEST_RUNTIME") or None))


@functools.cache
def packages_env(keras="2.2.4"):
    """The `env` for a script that imports standalone Keras. The default has SciPy, matplotlib and Pillow too.

    Each other set of packages would be another install of SciPy, so add what a test needs to this one.
    """
    others = ("scipy", "matplotlib", "pillow") if keras == "2.2.4" else ()
    runtime = get_runtime(RuntimeRequest(kind=real_runtime().kind, packages=(f"keras=={keras}", *others)))
    return {"PYTHONPATH": os.pathsep.join(map(str, runtime.added_packages))}


def warm_starts():
    """A context in which whatever this process launches is forked from the warm interpreter."""
    return mock.patch.object(processes, "spawn", _warm_spawn)


def _warm_spawn(command, cwd, env, output):
    if not hasattr(os, "fork") or not output or command[0] != str(real_runtime().python):
        return _cold_spawn(command, cwd, env, output)
    return _Forked(_ask(command=command[1:], cwd=str(cwd), env=env, output=[str(path) for path in output]))


class _Forked:
    def __init__(self, pid):
        self.pid, self._status = pid, None

    def poll(self):
        if self._status is None:
            self._status = _ask(poll=self.pid)
        return self._status


def _ask(**request):
    with _lock:
        server = _server()
        print(json.dumps(request), file=server.stdin, flush=True)
        answer = server.stdout.readline()
    assert answer, "The warm interpreter has died; see the captured stderr."
    return json.loads(answer)


@functools.cache
def _server():
    runtime, here = real_runtime(), Path(__file__).parent
    # `verify` writes no bytecode, so each script would compile the probes and the stand-ins again.
    subprocess.run([runtime.python, "-I", "-m", "compileall", "-qq", Path(simulator.__file__).parent], check=True)
    # A fork keeps only the calling thread, so BLAS must not have started any.
    settings = launching.Launch([], here, env={"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"})
    # With -c its frames have no file, so they are not taken for the script's.
    source = (here / "warm_python.py").read_text(encoding="utf-8")
    server = subprocess.Popen(
        [runtime.python, "-c", source, runtime.kind],
        cwd=runtime.python.parent,
        env=launching.environment_for(runtime, settings),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server
