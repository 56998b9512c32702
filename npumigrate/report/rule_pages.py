"""Describes rules, with examples that the engine itself works out."""

from __future__ import annotations

from dataclasses import fields, replace
from pathlib import Path

from npumigrate.engine.files import migrate_bytes
from npumigrate.engine.registry import Rule, rules
from npumigrate.frameworks.names import new_project
from npumigrate.report.folds import folded_rows
from npumigrate.report.hunks import Change, Hunk, changes, marked_lines
from npumigrate.source.display import shell_word


def example_flags(rule: Rule) -> str:
    words = []
    for field in fields(rule.example_settings):
        value = getattr(rule.example_settings, field.name)
        if not value or field.name == "select":
            continue
        flag = "--" + field.name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, tuple):
            words += [f"{flag} {shell_word(item)}" for item in value]
        else:
            words.append(f"{flag} {shell_word(str(value))}")
    return " ".join(words)


def worked_example(rule: Rule) -> tuple[str, list[str]]:
    """The example after the rule, folded as in a preview, and what the rule leaves to a person."""
    settings = replace(rule.example_settings, select=(*rule.example_settings.select, rule.name))
    result = migrate_bytes(rule.example.encode(), Path("example.py"), settings, new_project(), on_disk=False)
    notes = [note for note in result.findings if note.rule == rule.name and note.fix != "applied"]
    _, rows = folded_rows(rule.example, result.migrated.decode())
    after = "".join(f"{row.label or row.text}\n" for row in rows)
    return after, [f"Line {note.line}: {note.message}" for note in notes]


def reference_page() -> str:
    """The text of docs/rules.md."""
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
        lines += ["", f"## {rule.name}", "", rule.summary]
        if rule.details:
            lines += ["", rule.details]
        if rule.example:
            lines += _example_section(rule)
    return "\n".join(lines)


def _example_section(rule: Rule) -> list[str]:
    after, messages = worked_example(rule)
    lines = []
    if flags := example_flags(rule):
        lines += ["", f"With `{flags}`:"]
    if after == rule.example:
        lines += ["", "```python", *after.splitlines(), "```"]
    else:
        lines += ["", "```diff", *_whole_diff(rule.example.splitlines(), after.splitlines()), "```"]
    for message in messages:
        lines += ["", f"> {message}"]
    return lines


def _whole_diff(old: list[str], new: list[str]) -> list[str]:
    everything = Hunk(list(changes(old, new)), extent=Change(0, len(old), 0, len(new)))
    return [(mark + line).rstrip() for mark, line in marked_lines(everything, old, new)]
