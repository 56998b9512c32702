"""Migrating small projects in tests, with the checks that every result must pass."""

import io
import os
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from npumigrate.cli.main import main
from npumigrate.engine.files import DEBUG_VARIABLE, migrate_file
from npumigrate.engine.validation import validate
from npumigrate.frameworks.names import new_project
from npumigrate.settings import Settings

os.environ[DEBUG_VARIABLE] = "1"

ROOT = Path(__file__).parent.parent


class Migrated(NamedTuple):
    path: Path
    code: str
    changed: bool
    findings: tuple

    def of(self, rule, fix=None):
        return [note for note in self.findings if note.rule == rule and fix in (None, note.fix)]


def write_project(folder, files):
    """`files` maps names to text, which is dedented, or to bytes. The folder is marked as a project's root."""
    (folder / ".hg").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        (folder / name).write_bytes(data)


def migrate_project(folder, files, **options):
    """Write the files, migrate the Python ones in place, and check that a second run changes nothing."""
    write_project(folder, files)
    settings = Settings(**options)
    validate(settings)
    paths = [folder / name for name in files if name.endswith((".py", ".ipynb"))]

    def run():
        project = new_project({os.path.realpath(path) for path in paths})
        results = [migrate_file(path, settings, project) for path in paths]
        assert [result.error for result in results if result.error] == []
        return results

    results = run()
    for result in results:
        result.path.write_bytes(result.migrated)
    for again in run():
        assert again.migrated.decode(errors="replace") == again.original.decode(errors="replace"), "not settled"
    return {
        result.path.relative_to(folder).as_posix(): Migrated(
            result.path, result.migrated.decode(errors="replace"), result.status == "changed", result.findings
        )
        for result in results
    }


def migrate(folder, code, **options):
    """One script, as main.py."""
    return migrate_project(folder, {"main.py": code}, **options)["main.py"]


class Printed(NamedTuple):
    status: int
    output: bytes
    errors: str

    @property
    def text(self):
        return self.output.decode(errors="replace")


def command(*arguments, cwd=None, stdin=b""):
    """Run the command line in this process."""
    streams = [io.TextIOWrapper(io.BytesIO(data), "utf-8", write_through=True) for data in (stdin, b"", b"")]
    saved, folder = (sys.stdin, sys.stdout, sys.stderr), os.getcwd()
    status = None
    try:
        os.chdir(cwd or folder)
        sys.stdin, sys.stdout, sys.stderr = streams
        main([str(argument) for argument in arguments])
    except SystemExit as ending:
        status = ending.code
    finally:
        sys.stdin, sys.stdout, sys.stderr = saved
        os.chdir(folder)
    return Printed(status, streams[1].buffer.getvalue(), streams[2].buffer.getvalue().decode())
