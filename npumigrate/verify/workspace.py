"""One run's private view of the user's files, and the way back from it to their real names."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from npumigrate.execution.launch import Launch
from npumigrate.execution.program import Program
from npumigrate.execution.records import Outcome, Record
from npumigrate.simulator.sandbox.overlay import Overlay, link
from npumigrate.verify.versions import Files


class Workspace:
    def __init__(self, folder: Path, program: Program, files: Files, data_from: Path | None) -> None:
        """`files` replace the user's. Data that lies only in `data_from` appears beside the script."""
        self.folder = folder
        self._program = program
        self._overlay = Overlay(str(folder))
        (folder / "tmp").mkdir(parents=True)
        for top in dict.fromkeys((program.script.parent, program.cwd)):
            self._overlay.copy_small_files(str(top))
        if data_from:
            self._borrow_data(data_from, program.script.parent)
        self.write(files)

    def view(self, path: Path) -> Path:
        return Path(self._overlay.view(str(path)))

    def write(self, files: Files) -> None:
        for file, content in files.items():
            target = Path(self._overlay.for_writing(str(file), keep=False))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # Its copy may be read-only, as the user's file is.
            target.write_bytes(content)
            # Python trusts a cached module whose source has the same size and second.
            self._overlay.for_removing_tree(str(file.parent / "__pycache__"))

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
        inside = replace(
            self._program, script=self.view(self._program.script), cwd=self.view(self._program.cwd), args=tuple(args)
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

    def in_users_terms(self, outcome: Outcome, rewritten: Mapping[str, tuple[bytes, bytes]]) -> Outcome:
        """With real paths, and with the lines of a rewritten file as they are in the user's own."""

        def real(value: Any) -> Any:
            if isinstance(value, str):
                return self._overlay.real_names(value)
            if isinstance(value, list):
                return [real(item) for item in value]
            return convert(value) if isinstance(value, dict) else value

        def convert(record: Record) -> Record:
            if record.get("event") == "weights":
                return record
            converted = {key: real(value) for key, value in record.items()}
            if isinstance(where := converted.get("where"), list) and where[0] in rewritten:
                lines = _original_lines(*rewritten[where[0]])
                converted["where"] = [where[0], lines[min(where[1], len(lines)) - 1]]
            return converted

        return replace(outcome, stdout=real(outcome.stdout), stderr=real(outcome.stderr), records=real(outcome.records))


@cache
def _original_lines(original: bytes, migrated: bytes) -> list[int]:
    """For each migrated line, the line that it came from or was put in front of."""
    before, after = original.splitlines(), migrated.splitlines()
    lines: list[int] = []
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        # Set-up goes in front of a statement, so a block that grew is matched from its end.
        shift = (end - start) - (new_end - new_start)
        lines += [min(start + max(0, index + shift) + 1, len(before)) for index in range(new_end - new_start)]
    return lines or [1]
