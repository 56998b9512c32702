"""Runs the rules over one file's source, phase by phase, and applies their fixes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.engine.edits import Edit, Reservations, Splice, Unfixable
from npumigrate.engine.finding import Finding, FixKind, Note
from npumigrate.engine.imports import Import, import_edits
from npumigrate.engine.registry import Phase, Rule, rules
from npumigrate.engine.suppression import is_file_suppressed, is_suppressed
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings

_IMPORT_RULE = "npu-import"
# Fixes that overlap wait for another pass. More passes than this mean that a rule does not settle.
_MOST_PASSES = 50


class Rewrite(NamedTuple):
    text: str
    notes: list[Note]
    edited_lines: list[tuple[int, str]]  # each line of the original that an edit touched, with the rule


class _Seen(NamedTuple):
    """A finding, at an offset in the text after `passes` splices."""

    rule: str
    finding: Finding
    kind: FixKind
    offset: int
    passes: int


def findings_of(rule: Rule, module: Module, settings: Settings) -> Iterator[Finding]:
    """What a rule finds in a file, less what comments silence."""
    if is_file_suppressed(module, rule.name) or not (rule.any_file or uses_tensorflow(module)):
        return
    for finding in rule.check(module, settings):
        if not is_suppressed(module, rule.name, finding.at):
            yield finding


def rewrite(module: Module, settings: Settings) -> Rewrite:
    return _Run(module, settings).finish()


class _Run:
    def __init__(self, module: Module, settings: Settings) -> None:
        self._original = module.source
        self._module = module
        self._settings = settings
        self._splices: list[Splice] = []
        self._seen: list[_Seen] = []
        self._edited: list[tuple[int, str]] = []

    def finish(self) -> Rewrite:
        for phase in Phase:
            self._run_phase([rule for rule in rules() if rule.phase is phase and self._settings.wants(rule.name)])
            if any(seen.finding.leave_file for seen in self._seen):
                break
        notes = sorted(dict.fromkeys(map(self._note, self._seen)), key=lambda note: (note.line, note.column))
        return Rewrite(self._module.source.text, notes, self._edited)

    def _run_phase(self, waiting: list[Rule]) -> None:
        for number in range(_MOST_PASSES):
            if not waiting:
                return
            found = [(rule, item) for rule in waiting for item in findings_of(rule, self._module, self._settings)]
            if any(item.leave_file for _, item in found):
                found = [(rule, item) for rule, item in found if item.leave_file]
            waiting = self._apply([(rule, item) for rule, item in found if item.fix or not number])
        raise RuntimeError(f"the rule {waiting[0].name} does not settle")

    def _apply(self, found: list[tuple[Rule, Finding]]) -> list[Rule]:
        """Make the fixes that do not overlap, and return the rules whose fixes must wait."""
        reservations = Reservations()
        edits: list[tuple[str, Edit]] = []
        needed: list[Import] = []
        waiting: dict[str, Rule] = {}
        for rule, finding in found:
            if finding.fix is None:
                self._see(rule.name, finding, "opt-in" if finding.opt_in else "manual")
                continue
            try:
                own = finding.fix.edits()
            except Unfixable as error:
                message = f"Make this edit by hand, because {error}: {finding.message}"
                self._see(rule.name, finding._replace(message=message), "manual")
                continue
            if reservations.take(own, finding.fix.claims()):
                edits += [(rule.name, edit) for edit in own]
                needed += finding.fix.imports
                self._see(rule.name, finding, "applied")
            else:
                waiting[rule.name] = rule
        edits += self._import_edits(needed, edits)
        if edits:
            self._splice(edits)
        return list(waiting.values())

    def _import_edits(self, needed: list[Import], edits: list[tuple[str, Edit]]) -> list[tuple[str, Edit]]:
        added = []
        for edit, is_npu in import_edits(self._module, needed):
            # Where a fix removes the statement that an import was to follow, the import takes its place.
            for _, other in edits:
                if other.start < edit.start < other.end:
                    newline = self._module.source.newline(other.start)
                    edit = Edit(other.start, other.start, edit.text.lstrip("\r\n") + newline, edit.order)
            added.append((_IMPORT_RULE if is_npu else "", edit))
            if is_npu and self._settings.wants(_IMPORT_RULE) and edits:
                finding = Finding(0, "Imports npu_bridge, which adds the NPU to TensorFlow.")
                self._seen.append(_Seen(_IMPORT_RULE, finding, "applied", edit.start, len(self._splices)))
        return added

    def _splice(self, edits: list[tuple[str, Edit]]) -> None:
        module = self._module
        for rule, edit in edits:
            self._edited.append((self._original.position(self._back(edit.start, len(self._splices)))[0], rule))
        splice = Splice(module.source.text, (edit for _, edit in edits))
        try:
            source = module.source.with_text(splice.text)
        except NpumigrateError as error:
            raise RuntimeError(f"the edited code would not parse: {error}") from None
        if source.dialect < module.source.dialect or len(source.skipped_cells) > len(module.source.skipped_cells):
            raise RuntimeError("the edited code would not parse")
        self._splices.append(splice)
        self._module = module.project.module_of(source, module.path)
        self._module.original = module.original

    def _see(self, rule: str, finding: Finding, kind: FixKind) -> None:
        source = self._module.source
        offset = source.line_start(finding.at) if isinstance(finding.at, int) else source.span(finding.at)[0]
        self._seen.append(_Seen(rule, finding._replace(at=0, fix=None), kind, offset, len(self._splices)))

    def _back(self, offset: int, passes: int) -> int:
        for splice in reversed(self._splices[:passes]):
            offset = splice.back(offset)
        return offset

    def _note(self, seen: _Seen) -> Note:
        line, column = self._original.position(self._back(seen.offset, seen.passes))
        offset = seen.offset
        for splice in self._splices[seen.passes :]:
            offset = splice.forward(offset)
        finding = seen.finding
        return Note(
            seen.rule,
            line,
            column,
            finding.message,
            seen.kind,
            blocking=seen.kind == "manual" and not finding.advice,
            migrated_line=self._module.source.position(offset)[0],
            flag=finding.opt_in if seen.kind == "opt-in" else None,
            shown=finding.shown,
            code=finding.code,
        )
