"""Runs the rules over one file's source, phase by phase, and applies their fixes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from npumigrate.engine import joint
from npumigrate.engine.checking import findings_of
from npumigrate.engine.definitions import Definitions
from npumigrate.engine.edits import Edit, Reservations, Splice, Unfixable
from npumigrate.engine.finding import Finding, FixKind, JointFix, Note
from npumigrate.engine.fix import Fix
from npumigrate.engine.helper_findings import helper_findings, needed_helpers
from npumigrate.engine.imports import Import, import_edits
from npumigrate.engine.registry import Phase, Rule, rule_named, rules_in
from npumigrate.engine.sharing import can_have_helpers, wants_helpers
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.helper_files import STAGING_HELPER
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings
from npumigrate.source.text import line_starts

# The import of npu_bridge that a fix brings is reported under this rule's name.
_IMPORT_RULE = "npu-import"
# Fixes that overlap wait for another pass. More passes than this mean that a rule keeps editing its own output.
_MOST_PASSES = 50


class Rewrite(NamedTuple):
    text: str
    notes: list[Note]
    edited_lines: list[tuple[int, str]]  # each line of the original that an edit touched, with the rule
    helpers: list[str]  # the helper files that it imports
    inlined: list[str]  # the helpers whose code it has gained, and could import with --shared-helpers


class _Recorded(NamedTuple):
    """A finding, at an offset in the text as it was after `passes` rounds of edits."""

    rule: str
    finding: Finding
    kind: FixKind
    offset: int
    passes: int


class _RuleEdit(NamedTuple):
    rule: str  # empty for an import that several rules may need
    edit: Edit


def rewrite(module: Module, settings: Settings) -> Rewrite:
    return _Run(module, settings).finish()


class _Run:
    def __init__(self, module: Module, settings: Settings) -> None:
        self._original = module.source
        self._module = module
        self._text = module.source.text  # ahead of the module's once the last block is written
        self._settings = settings
        self._splices: list[Splice] = []
        self._recorded: list[_Recorded] = []
        self._edited_lines: list[tuple[int, str]] = []
        self._inlined: set[str] = set()

    def finish(self) -> Rewrite:
        for phase in Phase:
            self._run_phase([rule for rule in rules_in(phase) if self._settings.wants(rule.name)])
            if any(recorded.finding.leave_file for recorded in self._recorded):
                break
        for name, finding in helper_findings(self._module):
            self._record(rule_named(name), finding, "manual" if finding.advice else "applied")
        could_share = can_have_helpers(self._module) and not wants_helpers(self._module)
        inlined = sorted(self._inlined) if could_share else []
        starts = line_starts(self._text) if self._recorded else []
        distinct = dict.fromkeys(self._note(recorded, starts) for recorded in self._recorded)
        notes = sorted(distinct, key=lambda note: (note.line, note.column))
        return Rewrite(self._text, notes, self._edited_lines, needed_helpers(self._module), inlined)

    def _run_phase(self, waiting: list[Rule]) -> None:
        for number in range(_MOST_PASSES):
            if not waiting:
                return
            found = [(rule, finding) for rule in waiting for finding in self._findings(rule)]
            if any(finding.leave_file for _, finding in found):
                found = [(rule, finding) for rule, finding in found if finding.leave_file]
            if number:  # the first pass has reported the others
                found = [(rule, finding) for rule, finding in found if finding.fix]
            waiting = self._apply(found)
        raise RuntimeError(f"the rule {waiting[0].name} keeps editing its own output")

    def _findings(self, rule: Rule) -> list[Finding]:
        findings = []
        for finding in findings_of(rule, self._module, self._settings):
            if isinstance(finding.fix, JointFix):
                findings += joint.decide(rule, finding, finding.fix, self._module, self._settings)
            else:
                findings.append(finding)
        return findings

    def _apply(self, found: list[tuple[Rule, Finding]]) -> list[Rule]:
        """Make the fixes that do not overlap, and return the rules whose fixes must wait."""
        reservations = Reservations()
        edits: list[_RuleEdit] = []
        accepted: list[tuple[Rule, Fix]] = []
        waiting: dict[str, Rule] = {}
        for rule, finding in found:
            if not isinstance(finding.fix, Fix):
                self._record(rule, finding, "opt-in" if finding.opt_in else "manual")
                continue
            try:
                own = finding.fix.edits()
            except Unfixable as error:
                message = f"Make this edit by hand, because {error}: {finding.message}"
                self._record(rule, finding._replace(message=message), "manual")
                continue
            if reservations.take(own, finding.fix.claims()):
                edits += [_RuleEdit(rule.name, edit) for edit in own]
                accepted.append((rule, finding.fix))
                self._record(rule, finding, "applied")
            else:
                waiting[rule.name] = rule
        if accepted:
            is_last = not waiting and self._is_last_block(accepted)
            self._splice(edits + self._shared_edits(accepted, edits), parse=not is_last)
        return list(waiting.values())

    def _is_last_block(self, accepted: list[tuple[Rule, Fix]]) -> bool:
        """Whether these fixes write a long block that nothing reads afterwards, so that it need not be parsed."""
        if wants_helpers(self._module) or self._module.source.is_notebook:
            return False
        return all(rule.phase is max(Phase) and fix.writes_block for rule, fix in accepted)

    def _shared_edits(self, accepted: list[tuple[Rule, Fix]], edits: list[_RuleEdit]) -> list[_RuleEdit]:
        """The definitions and imports that the fixes need, each once."""
        uses = [use for _, fix in accepted for use in fix.snippet_uses]
        last_lines = [line for _, fix in accepted for line in fix.lines_after_definitions]
        definitions = Definitions(self._module, uses, last_lines)
        self._inlined |= definitions.inlined
        if any(rule.phase is Phase.STAGING and fix.writes_block for rule, fix in accepted):
            self._inlined.add(STAGING_HELPER)
        defining_rule = next((rule.name for rule, fix in accepted if fix.snippet_uses), "")
        needed = [item for _, fix in accepted for item in fix.imports] + definitions.imports
        return [_RuleEdit(defining_rule, edit) for edit in definitions.edits] + self._import_edits(needed, edits)

    def _import_edits(self, needed: list[Import], edits: list[_RuleEdit]) -> list[_RuleEdit]:
        added = []
        for edit, is_npu in import_edits(self._module, needed):
            # Where a fix removes the statement that an import was to follow, the import takes its place.
            for _, other in edits:
                if other.start < edit.start < other.end:
                    newline = self._module.source.newline(other.start)
                    edit = Edit(other.start, other.start, edit.text.lstrip("\r\n") + newline, edit.order)
            added.append(_RuleEdit(_IMPORT_RULE if is_npu else "", edit))
            if is_npu and self._settings.wants(_IMPORT_RULE) and edits:
                finding = Finding(0, "Imports npu_bridge, which adds the NPU to TensorFlow.")
                self._recorded.append(_Recorded(_IMPORT_RULE, finding, "applied", edit.start, len(self._splices)))
        return added

    def _splice(self, edits: list[_RuleEdit], parse: bool) -> None:
        """Make the edits, and go on with the edited file as the module that rules see."""
        if not edits:
            return
        module = self._module
        for rule, edit in edits:
            line, _ = self._original.position(_back(self._splices, edit.start))
            self._edited_lines.append((line, rule))
        splice = Splice(module.source.text, [edit for _, edit in edits])
        self._splices.append(splice)
        self._text = splice.text
        if not parse:
            return
        try:
            source = module.source.with_text(splice.text)
        except NpumigrateError as error:
            raise RuntimeError(f"the edited code would not parse: {error}") from None
        if source.dialect < module.source.dialect or len(source.skipped_cells) > len(module.source.skipped_cells):
            raise RuntimeError("the edited code would not parse")
        self._module = module.project.module_of(source, module.path)
        self._module.original = module.original
        self._module.to_original = partial(_original_offset, tuple(self._splices))

    def _record(self, rule: Rule, finding: Finding, kind: FixKind) -> None:
        source = self._module.source
        offset = source.line_start(finding.at) if isinstance(finding.at, int) else source.span(finding.at)[0]
        # Without its node and fix, the finding does not keep this version of the file in memory.
        bare = finding._replace(at=0, fix=None)
        self._recorded.append(_Recorded(rule.name, bare, kind, offset, len(self._splices)))

    def _note(self, recorded: _Recorded, starts: list[int]) -> Note:
        line, column = self._original.position(_back(self._splices[: recorded.passes], recorded.offset))
        offset = recorded.offset
        for splice in self._splices[recorded.passes :]:
            offset = splice.forward(offset)
        finding = recorded.finding
        return Note(
            recorded.rule,
            line,
            column,
            finding.message,
            recorded.kind,
            blocking=recorded.kind == "manual" and not finding.advice,
            migrated_line=bisect_right(starts, offset),
            flag=finding.opt_in if recorded.kind == "opt-in" else None,
            shown=finding.shown,
            code=finding.code,
        )


def _back(splices: Sequence[Splice], offset: int) -> int:
    """Where an offset was before these edits. One in inserted text goes to the place of the insertion."""
    for splice in reversed(splices):
        offset = splice.back(offset)
    return offset


def _original_offset(splices: Sequence[Splice], offset: int) -> int | None:
    """Like `_back`, but None for inserted text."""
    for splice in reversed(splices):
        if splice.is_new(offset):
            return None
        offset = splice.back(offset)
    return offset
