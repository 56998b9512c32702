import os
import subprocess
import textwrap

import pytest
from migrating import ROOT, command, migrate, write_project

# The block is also valid on Python 2.7: name such an interpreter here to run these tests on it.


class Job:
    """A script with only the staging block added, run on fakes of TensorFlow and moxing."""

    def __init__(self, root, python):
        self.folder, self.obs, self.temporary = root / "code", root / "obs", root / "tmp"
        self.python, self.script, self.start_folder = python, "main.py", self.folder
        self.temporary.mkdir()
        self.put("b/in/table.txt", "1 2 3")

    def put(self, key, content):
        (self.obs / key).parent.mkdir(parents=True, exist_ok=True)
        (self.obs / key).write_text(content)

    def migrate(self, code, **options):
        header = "import os, sys\nimport tensorflow as tf\n"
        return migrate(self.folder, header + textwrap.dedent(code), select=("obs-staging",), **options)

    def migrate_with(self, files, *flags):
        """Through the command line, which also writes a shared helper."""
        write_project(self.folder, files)
        printed = command(".", "--inplace", "--select=obs-staging", *flags, cwd=self.folder)
        assert printed.status == 0, printed.errors
        assert command(".", "--check", "--select=obs-staging", cwd=self.folder).status == 0, "not settled"
        return printed

    def start(self, *args, **env):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RANK_", "PYTHON"))}
        own = {"PYTHONPATH": ROOT / "fixtures/staging/fakes", "PYTHONDONTWRITEBYTECODE": 1, "LC_ALL": "C.UTF-8"}
        own |= {"FAKE_OBS": self.obs, "TMPDIR": self.temporary, "HOME": self.temporary, **env}
        return subprocess.Popen(
            [self.python, self.script, *map(str, args)],
            cwd=self.start_folder,
            env=inherited | {name: str(value) for name, value in own.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    @staticmethod
    def finish(process):
        try:
            stdout, stderr = process.communicate(timeout=120)
        finally:
            process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *args, status=0, **env):
        done = self.finish(self.start(*args, **env))
        assert status is None or done.returncode == status, done.stderr
        return done

    def uploaded(self, key="b/out"):
        root = self.obs / key
        return sorted(path.relative_to(root).as_posix() for path in root.rglob("[!.]*") if path.is_file())

    def copies(self):
        log = self.obs / "log"
        return log.read_text().splitlines() if log.exists() else []


@pytest.fixture
def job(tmp_path, bare_python):
    return Job(tmp_path, os.environ.get("NPUMIGRATE_TEST_BLOCK_PYTHON", bare_python))
