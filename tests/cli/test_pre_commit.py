"""The hooks under real pre-commit, which installs this project from a git repository."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from migrating import ROOT, write_project

SCRIPT = "import tensorflow as tf\n\nsess = tf.Session()\n"
SHIPPED = ("npumigrate", "rules", "docs", "pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml")


def commit_all(folder):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True)

    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    return git("rev-parse", "HEAD").stdout.strip()


@pytest.mark.tensorflow  # not TensorFlow, but it installs packages
def test_both_hooks(tmp_path):
    hooks, project = tmp_path / "hooks", tmp_path / "project"
    hooks.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, hooks / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, hooks)
    ids = [{"id": "npumigrate"}, {"id": "npumigrate-check"}]
    files = {
        ".pre-commit-config.yaml": json.dumps(
            {"repos": [{"repo": str(hooks), "rev": commit_all(hooks), "hooks": ids}]}
        ),
        "pyproject.toml": "[tool.npumigrate]\nexclude = ['old/']\nshared-helpers = true\n",
        "train.py": SCRIPT,
        "ranks.py": "import horovod.tensorflow as hvd\n\nhvd.init()\n",
        "book.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": [SCRIPT]}]}),
        "old/train.py": SCRIPT,
    }
    write_project(project, files)
    commit_all(project)

    def run(hook):
        environment = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path / "home")}
        arguments = [sys.executable, "-m", "pre_commit", "run", hook, "--all-files"]
        return subprocess.run(arguments, cwd=project, env=environment, capture_output=True, text=True)

    checked = run("npumigrate-check")
    assert checked.returncode == 1 and "+sess = tf.Session(config=config)" in checked.stdout, checked.stdout
    assert (project / "train.py").read_text() == SCRIPT
    assert "+++ b/npumigrate_hccl.py" in checked.stdout and not (project / "npumigrate_hccl.py").exists()
    assert "files were modified by this hook" in run("npumigrate").stdout
    assert all("NpuOptimizer" in (project / name).read_text() for name in ("train.py", "book.ipynb"))
    assert (project / "old/train.py").read_text() == SCRIPT
    assert (project / "npumigrate_hccl.py").exists()
    commit_all(project)
    assert [run(hook["id"]).returncode for hook in ids] == [0, 0]
