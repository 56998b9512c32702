import json
import shutil
from pathlib import Path

import pytest
from running import real_runtime, warm_starts

from npumigrate.cli.main import main

FIXTURES = Path(__file__).parents[2] / "fixtures" / "verify"
CONFIGURED = """\
from npu_bridge.npu_init import *
config = tf.ConfigProto()
entry = config.graph_options.rewrite_options.custom_optimizers.add()
entry.name = "NpuOptimizer"
config.graph_options.rewrite_options.remapping = RewriterConfig.OFF
config.graph_options.rewrite_options.memory_optimization = RewriterConfig.OFF
sess = tf.Session(config=config)"""


class Report(dict):
    def rules(self, *severities):
        return [found["rule"] for found in self["findings"] if not severities or found["severity"] in severities]

    def finding(self, rule):
        (found,) = (found for found in self["findings"] if found["rule"] == rule)
        return found


class Project:
    """A user's folder, and `npumigrate verify` run in it."""

    fixtures = FIXTURES

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys

    def add(self, fixture, name=None, *replacements):
        text = (FIXTURES / fixture).read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        file = self.folder / (name or Path(fixture).name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def add_migrated(self, *replacements, name="migrated.py"):
        """original.py, migrated by hand."""
        return self.add("original.py", name, ("sess = tf.Session()", CONFIGURED), *replacements)

    def copy(self, folder):
        shutil.copytree(folder, self.folder, dirs_exist_ok=True)

    def contents(self):
        return {file: file.is_file() and file.read_bytes() for file in self.folder.parent.rglob("*")}

    def command(self, *args):
        """The exit status, stdout and stderr."""
        with warm_starts(), pytest.raises(SystemExit) as ended:
            main(["verify", "--runtime", real_runtime().kind, *map(str, args)])
        return ended.value.code, *self._capsys.readouterr()

    def verify(self, *args):
        status, stdout, stderr = self.command("--format", "json", *args)
        assert stdout, stderr
        report = Report(json.loads(stdout))
        assert status == {"pass": 0, "fail": 1, "inconclusive": 2}[report["verdict"]]
        return report

    def compare(self, *args, backend="cpu"):
        return self.verify("migrated.py", "--original", "original.py", "--backend", backend, *args)


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "项目 one"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "80")
    return Project(folder, capsys)
