"""`npumigrate rules`: list the rules, or explain one."""

from __future__ import annotations

import shutil
import textwrap

import click

from npumigrate.engine.registry import Rule, rule_named, rules
from npumigrate.report.rule_pages import example_flags, reference_page, worked_example
from npumigrate.terminal import console


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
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
        first, *rest = textwrap.wrap(rule.summary, _width() - column)
        click.echo("\n".join([rule.name.ljust(column) + first, *(" " * column + line for line in rest)]))


def _explain(rule: Rule) -> None:
    terminal = console()
    terminal.print(rule.name, style="bold")
    for paragraph in f"{rule.summary}\n\n{rule.details}".strip().split("\n\n"):
        is_list = paragraph.startswith(("- ", "| ", "    "))
        click.echo((paragraph if is_list else textwrap.fill(paragraph, _width(), break_on_hyphens=False)) + "\n")
    if not rule.example:
        return
    after, messages = worked_example(rule)
    flags = f", with {example_flags(rule)}" if example_flags(rule) else ""
    parts = [("Before", rule.example), (f"After{flags}", after)] if after != rule.example else [("Example", after)]
    for title, code in parts:
        terminal.print(f"{title}:", style="bold")
        click.echo(textwrap.indent(code, "    "))
    for message in messages:
        click.echo(textwrap.fill(message, _width(), break_on_hyphens=False))
