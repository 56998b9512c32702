"""Times `npumigrate profile` on synthetic exports of a hundred thousand and a million rows.

    python tests/benchmarks/profile_export.py

The rows are those of a real 46-column export, each under a new op name: the worst case for memory.
Fails if the larger takes 15 times as long, or 300 MB. Needs a POSIX system and 400 MB of temporary space.
"""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REAL = next((Path(__file__).parents[2] / "fixtures/profiling/msprof/real-matmul-gelu").glob("op_summary*"))


def write_export(file, count):
    """Returns the sum of the durations."""
    header, *rows = REAL.read_text("utf-8").splitlines(keepends=True)
    total = 0
    with file.open("w", encoding="utf-8") as output:
        output.write(header)
        for index, row in zip(range(count), itertools.cycle(rows)):
            output.write(row.replace("aclnn", f"gradients/layer_{index}/aclnn"))
            total += float(row.split(",")[9])
    return total


def measure(count):
    with tempfile.TemporaryDirectory() as folder:
        expected = write_export(Path(folder, "op_summary_synthetic.csv"), count)
        started = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-m", "npumigrate", "profile", folder, "--format=json"])
        seconds = time.perf_counter() - started
    assert abs(json.loads(output)["total_us"] - expected) < 0.01
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{count:>9,} rows  {seconds:5.1f} s  {peak / 1e6:4.0f} MB")
    return seconds, peak


if __name__ == "__main__":
    (small, _), (large, peak) = measure(100_000), measure(1_000_000)
    print(f"ten times the rows took {large / small:.1f} times as long")
    sys.exit(large / small >= 15 or peak >= 300e6)
