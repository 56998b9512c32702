"""Times rules/snippets/obs.py on many small files, and on a tenth as many.

    python tests/benchmarks/staging.py

"Staging" downloads the files, and uploads as many new ones. "Finding" notes the state of a code folder, changes one
file in a hundred, and finds those. A local folder is the URL, so the figures leave out the network. Each is the least
processor time of three runs. Fails if ten times the files take 15 times as long.
"""

import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

from npumigrate.rules.snippets import obs


def write_files(folder, numbers, text="x"):
    for number in numbers:
        path = folder / str(number // 500) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def timed(action):
    started = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):
        result = action()
    return time.process_time() - started, result


def start_job(top, *steps):
    """Run the steps as `stage` does, but without its exit handlers."""
    job = obs.Job(None)
    for step in (*steps, obs.upload("model", tempfile.mkdtemp(dir=top))):
        step(job)
    job.uploader.remember_files()
    return job.uploader


def staging(top, count):
    write_files(top / "in", range(count))
    for _ in range(3):
        os.chdir(tempfile.mkdtemp(dir=top))
        before, uploader = timed(lambda: start_job(top, obs.download("data", str(top / "in"))))
        write_files(Path("samples"), range(count))
        after, is_complete = timed(uploader.finish)
        assert is_complete and len(uploader.sent) == count
        yield before + after


def finding(top, count):
    write_files(top / "code", range(count))
    os.chdir(top / "code")
    for run in range(3):
        before, uploader = timed(lambda: start_job(top))
        write_files(top / "code", range(0, count, 100), "y" * (run + 2))
        after, changes = timed(uploader.changes)
        assert len(changes) == count // 100
        yield before + after


def measure(task, count):
    with tempfile.TemporaryDirectory() as folder:
        seconds = min(task(Path(folder).resolve(), count))
        os.chdir(Path(folder).parent)
    print(f"{task.__name__}: {count:,} files in {seconds:.2f} s")
    return seconds


if __name__ == "__main__":
    ratios = [
        measure(task, count) / measure(task, count // 10) for task, count in ((staging, 20_000), (finding, 200_000))
    ]
    print("Ten times the files take " + " and ".join(f"{ratio:.1f}" for ratio in ratios) + " times as long.")
    sys.exit(max(ratios) >= 15)
