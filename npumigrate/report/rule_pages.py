"""Describes rules, with examples that the engine itself works out."""

from __future__ import annotations

from dataclasses import fields, replace
from pathlib import Path

from npumigrate.engine.files import migrate_bytes
from npumigrate.engine.registry import Rule, rules
from npumigrate.frameworks.names import new_project
from npumigrate.report.alignment import changes
from npumigrate.source.display import shell_word


def example_flags(rule: Rule) -> str:
    words = []
    for field in fields(rule.example_settings):
        value, flag = getattr(rule.example_settings, field.name), "--" + field.name.replace("_", "-")
        if value and field.name != "select":
            items = value if isinstance(value, tuple) else (value,)
            words += [flag if item is True else f"{flag} {shell_word(item)}" for item in items]
    return " ".join(words)


def worked_example(rule: Rule) -> tuple[str, list[str]]:
    """The example after the rule, and what the rule says about it and leaves to a person."""
    settings = replace(rule.example_settings, select=(*rule.example_settings.select, rule.name))
    result = migrate_bytes(rule.example.encode(), Path("example.py"), settings, new_project(), on_disk=False)
    notes = [note for note in result.findings if note.rule == rule.name and note.fix != "applied"]
    return result.migrated.decode(), [f"Line {note.line}: {note.message}" for note in notes]


def reference_page() -> str:
    """docs/rules.md"""
    lines = [
        "# Rules",
        "",
        "<!-- Generated from the rules' own text: npumigrate rules --markdown > docs/rules.md -->",
        "",
        "`npumigrate rules RULE` prints one of these. Each example shows that rule alone.",
        "",
        "| Rule | What it does |",
        "| --- | --- |",
        *(f"| [{rule.name}](#{rule.name}) | {rule.summary} |" for rule in rules()),
    ]
    for rule in rules():
        lines += ["", f"## {rule.name}", "", rule.summary, *(["", rule.details] if rule.details else [])]
        if rule.example:
            after, messages = worked_example(rule)
            lines += ["", f"With `{flags}`:"] if (flags := example_flags(rule)) else []
            is_edited = after != rule.example
            code = _marked(rule.example.splitlines(), after.splitlines()) if is_edited else rule.example.splitlines()
            lines += ["", "```diff" if is_edited else "```python", *code, "```"]
            lines += [line for message in messages for line in ("", f"> {message}")]
    return "\n".join(lines)


def _marked(old: list[str], new: list[str]) -> list[str]:
    lines, copied = [], 0
    for change in changes(old, new):
        lines += [f" {line}" for line in old[copied : change.old_start]]
        lines += [f"-{line}" for line in old[change.old_start : change.old_end]]
        lines += [f"+{line}" for line in new[change.new_start : change.new_end]]
        copied = change.old_end
    return [line.rstrip() for line in (*lines, *(f" {line}" for line in old[copied:]))]
