import os
import shutil
import subprocess
from pathlib import Path

import pytest
from migrating import ROOT

USUAL = 'download("data", "--data_url"), resume_and_upload("model", "--train_url")'
HEADER = """\
# coding: utf-8
import os, signal, sys, time
from training import *
from obs import *
"""


class Job:
    """A script that uses rules/snippets/obs.py, run in a real process with the MoXing of fakes/."""

    def __init__(self, python, top):
        self.python, self.top = python, top
        self.code, self.obs, self.home = top / "work/code", top / "obs", top / "home"
        self.out = self.obs / "b/out"
        for folder in (self.code, self.home, top / "tmp", top / "library"):
            folder.mkdir(parents=True)
        shutil.copy(ROOT / "rules/snippets/obs.py", top / "library")
        self.put(self.obs / "b/in/table.txt", "1 2 3")

    def put(self, path, text="x"):
        """A relative path is in the code folder."""
        path = self.code / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def script(self, body, steps=USUAL, more="", before="", name="main.py"):
        self.put(name, f"{HEADER}{before}\nstage(__file__, {steps}, {more})\n{body}\n")

    def wipe(self):
        """Leave only the code, as in a new container."""
        for path in self.code.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.suffix != ".py":
                path.unlink()
        (self.obs / "calls").unlink(missing_ok=True)

    def start(self, *args, cwd=None, command=("main.py",), **env):
        env = {
            "PATH": os.environ["PATH"],
            "HOME": self.home,
            "TMPDIR": self.top / "tmp",
            "FAKE_OBS": self.obs,
            "PYTHONPATH": os.pathsep.join([str(self.top / "library"), str(Path(__file__).parent / "fakes")]),
            "PYTHONDONTWRITEBYTECODE": "1",
            **env,
        }
        return subprocess.Popen(
            [self.python, "-S", *command, *map(str, args)],
            cwd=cwd or self.code,
            env={name: str(value) for name, value in env.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def finish(self, process, status=0):
        try:
            stdout, stderr = process.communicate(timeout=90)
        finally:
            process.kill()
        assert status is None or process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *args, status=0, **options):
        return self.finish(self.start(*args, **options), status)

    def uploaded(self, folder=None):
        """Without the table that says where the results came from."""
        folder = folder or self.out
        files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".obs-staging-paths.json"]
        return sorted(path.relative_to(folder).as_posix() for path in files)

    def calls(self, kind):
        log = self.obs / "calls"
        lines = log.read_text("utf-8").splitlines() if log.exists() else []
        return [line for line in lines if line.split()[1] == kind]


@pytest.fixture(params=["python3", pytest.param("python27", marks=pytest.mark.tensorflow)])
def job(request, tmp_path):
    python = request.getfixturevalue("bare_python" if request.param == "python3" else "python27")
    return Job(python, tmp_path.resolve())
