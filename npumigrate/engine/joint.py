"""Decides on a fix that spans files: it is made in all of them, or in none."""

from __future__ import annotations

from pathlib import Path

from npumigrate.engine.checking import findings_of
from npumigrate.engine.edits import Unfixable
from npumigrate.engine.finding import Code, Finding, JointFix, Obstacle
from npumigrate.engine.registry import Phase, Rule, rules_in
from npumigrate.engine.suppression import is_file_suppressed
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings
from npumigrate.source.display import shell_word, shown


def decide(rule: Rule, finding: Finding, joint: JointFix, module: Module, settings: Settings) -> list[Finding]:
    """This file's part of a joint fix, or the finding that leaves the file as it is.

    Each file of the group reaches the same decision by itself, so the files may be migrated in any order.
    """
    others = [other for other in joint.files if other.path != module.path]
    for file in (module, *others):
        if obstacle := _obstacle_in(file, rule, joint, settings):
            return [_left_whole(finding, joint, module, obstacle)]
    findings = [finding._replace(fix=joint.fix_for(module))]
    left_out = sorted(_name(other) for other in others if module.program.is_left_out(other))
    if left_out:
        command = f"npumigrate {' '.join(map(shell_word, left_out))} --inplace"
        message = f"Other files of this job need the same change. Run: {command}"
        findings.append(Finding(finding.at, message, code=Code.OTHER_FILES_LEFT_OUT))
    return findings


@per_module
def _known_obstacles(file: Module, rule: str, settings: Settings) -> dict[frozenset[Path | None], Obstacle | None]:
    """By group. Every file of a group asks about all the others."""
    return {}


def _obstacle_in(file: Module, rule: Rule, joint: JointFix, settings: Settings) -> Obstacle | None:
    known = _known_obstacles(file, rule.name, settings)
    group = frozenset(other.path for other in joint.files)
    if group not in known:
        known[group] = _find_obstacle(file, rule, joint, settings)
    return known[group]


def _find_obstacle(file: Module, rule: Rule, joint: JointFix, settings: Settings) -> Obstacle | None:
    if is_file_suppressed(file, rule.name):
        return Obstacle(joint.place_in(file), "A comment there silences this rule", file)
    for screen in rules_in(Phase.SCREEN):
        if settings.wants(screen.name) and any(item.leave_file for item in findings_of(screen, file, settings)):
            return Obstacle(joint.place_in(file), f"The rule {screen.name} leaves that file alone", file)
    try:
        joint.fix_for(file).edits()
    except Obstacle as obstacle:
        return Obstacle(obstacle.at, str(obstacle), obstacle.module or file)
    except Unfixable as error:
        return Obstacle(joint.place_in(file), f"The edit cannot be made here, because {error}", file)
    return None


def _left_whole(finding: Finding, joint: JointFix, module: Module, obstacle: Obstacle) -> Finding:
    file = obstacle.module or module
    if file.path == module.path:
        return Finding(obstacle.at, f"{obstacle}, so the file is left as it is. {joint.remedy}", leave_file=True)
    where = f"{_name(file)}:{getattr(obstacle.at, 'lineno', 1)}"
    message = f"This file is left as it is, because {where} runs with it and cannot be converted. {obstacle}."
    return Finding(finding.at, message, leave_file=True)


def _name(module: Module) -> str:
    return shown(module.path) if module.path else "this file"
