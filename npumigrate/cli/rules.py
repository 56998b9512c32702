"""`npumigrate rules`: list the rules, or explain one."""

from __future__ import annotations

import shutil
import textwrap

import click

from npumigrate.engine.registry import Rule, rule_named, rules
from npumigrate.report.rule_pages import example_flags, reference_page, worked_example
from npumigrate.terminal import console


@click.command()
@click.argument("name", metavar="[RULE]", required=False)
@click.option("--markdown", is_flag=True, help="Print the whole reference as Markdown.")
def command(name: str | None, markdown: bool) -> int:
    """List the rules, or explain one with an example before and after."""
    if markdown:
        click.echo(reference_page())
    elif name:
        _explain(rule_named(name))
    else:
        _list()
    return 0


def _width() -> int:
    return max(min(shutil.get_terminal_size().columns - 1, 100), 50)


def _list() -> None:
    column = max(len(rule.name) for rule in rules()) + 2
    for rule in rules():
        name = rule.name.ljust(column)
        click.echo(textwrap.fill(rule.summary, _width(), initial_indent=name, subsequent_indent=" " * column))


def _explain(rule: Rule) -> None:
    console().print(rule.name, style="bold")
    for paragraph in f"{rule.summary}\n\n{rule.details}".strip().split("\n\n"):
        is_preformatted = paragraph.startswith(("- ", "| ", "    "))
        click.echo(paragraph if is_preformatted else _filled(paragraph))
        click.echo()
    if rule.example:
        _show_example(rule)


def _show_example(rule: Rule) -> None:
    after, messages = worked_example(rule)
    if after == rule.example:
        _show_code("Example", after)
    else:
        flags = example_flags(rule)
        _show_code("Before", rule.example)
        _show_code(f"After, with {flags}" if flags else "After", after)
    for message in messages:
        click.echo(_filled(message))


def _show_code(title: str, code: str) -> None:
    console().print(f"{title}:", style="bold")
    click.echo(textwrap.indent(code, "    "))


def _filled(paragraph: str) -> str:
    return textwrap.fill(paragraph, _width(), break_on_hyphens=False)
