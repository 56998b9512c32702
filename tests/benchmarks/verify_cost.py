"""Times `npumigrate verify` on the LeNet against one plain run of the same steps, with a warm cache.

    python tests/benchmarks/verify_cost.py

The plain run is the runtime's own Python, with nothing of npumigrate's in it. The two take turns, and
their medians are compared. Fails if verify takes more than twice as long, or does not pass.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from npumigrate.execution.runtime import RuntimeRequest, get_runtime

LENET = Path(__file__).parents[2] / "fixtures" / "lenet"
STEPS, ROUNDS, LIMIT = 20, 5, 2
NPUMIGRATE = [sys.executable, "-m", "npumigrate"]


def seconds(command, **options):
    """The time on the clock, and the CPU time. The second depends less on what else the machine does."""
    started, before = time.perf_counter(), os.times()
    subprocess.run(command, check=True, capture_output=True, **options)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu


def plain_command(runtime):
    train = f"import config; config.MAX_ITER = {STEPS}; import Train; Train.main()"
    if runtime.kind == "tf1":
        return [runtime.python, "-c", train]
    # Only the simulator has the TensorFlow 1 shim.
    return [*NPUMIGRATE, "run", "Train.py", "--steps", str(STEPS)]


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    runtime = get_runtime(RuntimeRequest())
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(LENET, folder, dirs_exist_ok=True)
        seconds([*NPUMIGRATE, "Train.py", "--inplace", "--select", "deprecated-import"], cwd=folder)
        rounds = [
            (
                *seconds(plain_command(runtime), cwd=folder, env=runtime.environment()),
                *seconds([*NPUMIGRATE, "verify", LENET / "Train.py", "--steps", str(STEPS)]),
            )
            for _ in range(ROUNDS)
        ]
    plain, plain_cpu, verify, verify_cpu = map(statistics.median, zip(*rounds, strict=True))
    print(f"plain run {plain:.1f} s, verify {verify:.1f} s: {verify / plain:.1f} times as long")
    print(f"CPU time: {plain_cpu:.1f} s and {verify_cpu:.1f} s: {verify_cpu / plain_cpu:.1f} times as much")
    sys.exit(verify / plain > LIMIT)
