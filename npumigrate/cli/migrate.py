"""The main command: preview, check or write a migration."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from npumigrate import __version__
from npumigrate.cli.configured import ConfiguredCommand
from npumigrate.cli.parameters import is_on_command_line
from npumigrate.cli.rewrite_options import rewrite_options, settings_from
from npumigrate.cli.streams import read_stdin
from npumigrate.engine import saving
from npumigrate.engine.batch import migrate_all
from npumigrate.engine.files import FileResult, migrate_bytes
from npumigrate.engine.helper_results import with_helper_files
from npumigrate.frameworks.names import new_project
from npumigrate.report.progress import with_progress
from npumigrate.report.summary import MigrationSummary, summarise
from npumigrate.report.text import say, show_errors, show_report
from npumigrate.settings import Settings
from npumigrate.source.discovery import discover
from npumigrate.terminal import console

_OTHER_COMMANDS = """\b
Other commands:
  npumigrate rules [RULE]      list the rules, or explain one
  npumigrate run SCRIPT        run a script on the CPU simulator
  npumigrate verify SCRIPT     show that the migrated script agrees
  npumigrate profile TARGET    say what to tune
  npumigrate launcher [FOLDER] write a launcher for your own server
  npumigrate submit SCRIPT     run a script as a ModelArts job
  npumigrate job ACTION        list, watch, stop or fetch ModelArts jobs
  npumigrate export SCRIPT     freeze a trained model for inference
"""


@click.command(cls=ConfiguredCommand, epilog=_OTHER_COMMANDS, no_args_is_help=True)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--inplace", is_flag=True, help="Write the changes to the files.")
@click.option("--output", metavar="DIR", type=click.Path(), help="Write all the source files to this folder.")
@click.option("--check", is_flag=True, help="Show the diff, and exit with 1 if there is one.")
@click.option("--strict", is_flag=True, help="Exit with 1 if work is left for a person.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Skip matching paths. May be repeated.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "sarif"]),
    default="text",
    help="The report's form.",
)
@click.option("--jobs", metavar="N", type=click.IntRange(min=1), help="Processes to use. Default: all cores.")
@rewrite_options
@click.version_option(__version__, message="npumigrate %(version)s")
@click.pass_context
def command(ctx: click.Context, /, paths: tuple[str, ...], **options: Any) -> int:
    """Migrate TensorFlow 1.x training code to Ascend NPUs.

    PATH is a script, a notebook, a folder, or - for stdin. With no other option, the changes are shown as a diff
    and nothing is written.
    """
    modes = [f"--{name}" for name in ("inplace", "output", "check") if options[name]]
    if len(modes) > 1:
        raise click.UsageError(f"{' and '.join(modes)} cannot be used together.")
    settings = settings_from(options)
    if "-" in paths:
        if len(paths) > 1 or is_on_command_line(ctx, "inplace") or is_on_command_line(ctx, "output"):
            raise click.UsageError("- reads stdin and writes stdout, so it takes no other path, --inplace or --output.")
        results = [_migrate_stdin(settings)]
        written = not options["check"] and options["form"] == "text"
        if written:
            sys.stdout.buffer.write(results[0].migrated)
    else:
        results = _migrate_paths(ctx, [Path(path) for path in paths], settings, options)
        written = bool(options["inplace"] or options["output"])
    summary = summarise(results)
    _report(results, summary, options, written)
    if summary.failed:
        return 2
    if options["check"] and summary.changed:
        return 1
    if options["strict"] and summary.has_manual_work:
        return 1
    return 0


def _migrate_stdin(settings: Settings) -> FileResult:
    data = read_stdin()
    # A notebook is also a valid Python expression, which would pass as needing nothing.
    is_notebook = data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and b'"cell_type"' in data
    result = migrate_bytes(data, Path("-.ipynb" if is_notebook else "-"), settings, new_project(), on_disk=False)
    return result._replace(path=Path("-"))


def _migrate_paths(
    ctx: click.Context, paths: list[Path], settings: Settings, options: dict[str, Any]
) -> list[FileResult]:
    output = Path(options["output"]) if options["output"] else None
    files = discover(paths, options["exclude"], ctx.meta.get("settings_folder"), skip=output)
    if not files and not options["exclude"]:
        say("warning: there are no Python files or notebooks in these paths")
    output_folder = None
    if output:
        output_folder = saving.OutputFolder(output, paths, [found.path for found in files])
    # Nothing is written until all is read, so that no file's result depends on the order.
    results = list(with_progress(migrate_all(files, settings, options["jobs"]), len(files)))
    results = with_helper_files(results, for_copy=output is not None)
    if output_folder:
        return output_folder.save(results)
    if options["inplace"]:
        return saving.save_in_place(results)
    return results


def _report(results: list[FileResult], summary: MigrationSummary, options: dict[str, Any], written: bool) -> None:
    if options["form"] != "text":
        # A text report does not pay for importing json.
        from npumigrate.report.structured import as_json, as_sarif

        click.echo(as_json(results, summary) if options["form"] == "json" else as_sarif(results, written))
        show_errors(results)
        return
    next_step = ""
    if summary.changed and not written:
        _show_diffs([result for result in results if result.status == "changed"])
        next_step = "Nothing was written. Use --inplace to apply the changes."
    elif options["output"]:
        next_step = f"The source files are in {options['output']}. Data and other files were not copied."
    sys.stdout.flush()
    show_report(results, summary, written, next_step)


def _show_diffs(results: list[FileResult]) -> None:
    if sys.stdout.isatty():
        # This loads rich, which is slow to import.
        from npumigrate.report.preview import show_preview

        terminal = console()
        for result in results:
            show_preview(terminal, result)
    else:
        # A run with no diff to show does not pay for importing difflib.
        from npumigrate.report.patch import patch

        for result in results:
            sys.stdout.buffer.write(patch(result))
