"""Gives one run a private view of the user's files, and translates its paths back to the real ones."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from npumigrate.execution import events
from npumigrate.execution.file_use import FileUse, file_use
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.launch import Launch
from npumigrate.execution.records import Outcome
from npumigrate.frameworks.names import new_project
from npumigrate.simulator.sandbox.overlay import Overlay, link


def program_files(script: Path) -> dict[Path, bytes]:
    """The script, and then the user's files that it imports."""
    files = [script]
    if module := new_project().load(Path(os.path.realpath(script))):
        files += [other.path for other in module.program.imported if other.path and other.path.suffix == ".py"]
    return {file: file.read_bytes() for file in files}


class Workspace:
    def __init__(
        self, folder: Path, invocation: Invocation, files: Mapping[Path, bytes], data_from: Path | None
    ) -> None:
        """`files` replace the user's files. Data that exists only in `data_from` appears beside the script."""
        self.folder = folder
        self._invocation = invocation
        self._overlay = Overlay(str(folder))
        (folder / "tmp").mkdir(parents=True)
        for top in dict.fromkeys((invocation.script.parent, invocation.cwd)):
            self._overlay.copy_small_files(str(top))
        if data_from:
            self._borrow_data(data_from, invocation.script.parent)
        self.write(files)

    def view(self, path: Path) -> Path:
        return Path(self._overlay.view(str(path)))

    def write(self, files: Mapping[Path, bytes]) -> None:
        for file, content in files.items():
            target = Path(self._overlay.for_writing(str(file), keep=False))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # Its copy may be read-only, as the user's file is.
            target.write_bytes(content)
            # Python trusts a cached module whose source has the same size and second.
            self._overlay.for_removing_tree(str(file.parent / "__pycache__"))

    def hide(self, files: Iterable[Path]) -> None:
        """Remove these files from the view. The user's own stay."""
        for file in files:
            Path(self._overlay.for_entry(str(file))).unlink(missing_ok=True)

    def _borrow_data(self, source: Path, target: Path) -> None:
        for entry in source.iterdir():
            ours = target / entry.name
            if entry.suffix == ".py" or entry.name.startswith(".") or target.is_relative_to(entry):
                continue
            if not os.path.lexists(ours):
                link(str(entry), self._overlay.for_entry(str(ours)))
            elif entry.is_dir() and ours.is_dir() and not entry.samefile(ours):
                self._borrow_data(entry, ours)

    def launch(self, base: Launch, args: Iterable[str], confine: bool) -> Launch:
        # The file system has a clock of its own.
        (self.folder / "started").touch()
        inside = replace(
            self._invocation,
            script=self.view(self._invocation.script),
            cwd=self.view(self._invocation.cwd),
            args=tuple(args),
        )
        environment = {
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.folder / "tmp")),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PWD": str(inside.cwd),
        }
        return replace(
            base,
            command=inside.command,
            cwd=inside.cwd,
            env={**base.env, **environment},
            obs_root=base.obs_root or self.folder / "obs",
            probes={"sandbox": {"folder": str(self.folder), "confine": confine}, **base.probes},
        )

    def file_use(self) -> FileUse:
        return file_use(self._overlay, (self.folder / "started").stat().st_mtime_ns)

    def with_real_paths(self, outcome: Outcome, rewritten: Mapping[str, tuple[bytes, bytes]]) -> Outcome:
        """Return the outcome with the user's own paths and line numbers.

        `rewritten` has the original and the migrated content of each file that the rewriter changed.
        """

        def translate(value: Any) -> Any:
            if isinstance(value, str):
                return self._overlay.real_names(value)
            if isinstance(value, list):
                return [translate(item) for item in value]
            # Records of weights are large, and have no paths.
            if not isinstance(value, dict) or value.get("event") == events.WEIGHTS:
                return value
            translated = {key: translate(item) for key, item in value.items()}
            if isinstance(translated.get("where"), list):
                translated["where"] = _original_place(translated["where"], rewritten)
            return translated

        return replace(
            outcome,
            stdout=translate(outcome.stdout),
            stderr=_with_original_lines(translate(outcome.stderr), rewritten, self._invocation.cwd),
            records=translate(outcome.records),
        )


def _original_place(where: events.Frame, rewritten: Mapping[str, tuple[bytes, bytes]]) -> events.Frame:
    file, line = where
    if file not in rewritten:
        return where
    lines = _original_lines(*rewritten[file])
    return [file, lines[min(line, len(lines)) - 1]]


def _with_original_lines(output: str, rewritten: Mapping[str, tuple[bytes, bytes]], cwd: Path) -> str:
    """Correct the line numbers in warnings, which have `train.py:12`, and in tracebacks."""
    if not rewritten:
        return output
    files = {file: file for file in rewritten}
    files |= {str(Path(file).relative_to(cwd)): file for file in rewritten if Path(file).is_relative_to(cwd)}

    def corrected(place: re.Match[str]) -> str:
        name, separator, number = place.groups()
        _, line = _original_place([files[name], int(number)], rewritten)
        return f"{name}{separator}{line}"

    names = "|".join(map(re.escape, files))
    return re.sub(rf'(?<![^\s"])({names})(:|", line )([1-9]\d*)', corrected, output)


@cache
def _original_lines(original: bytes, migrated: bytes) -> list[int]:
    """For each migrated line, the original line that it came from or was inserted before."""
    before, after = original.splitlines(), migrated.splitlines()
    matcher = difflib.SequenceMatcher(a=before, b=after, autojunk=False)
    lines: list[int] = []
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        # New code goes before a statement, so a block that grew is matched from its end.
        shift = (end - start) - (new_end - new_start)
        lines += [min(start + max(0, index + shift) + 1, len(before)) for index in range(new_end - new_start)]
    return lines or [1]
