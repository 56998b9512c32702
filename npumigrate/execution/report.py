"""What `npumigrate run` says on stderr, before and after the script's own output."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path

from rich.console import Console
from rich.text import Text

from npumigrate.execution import events
from npumigrate.execution.endings import crash_remedy, crashed_child, describe_status
from npumigrate.execution.findings import distinct
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.records import Outcome
from npumigrate.execution.report_parts import describe_config, place, print_finding, print_hanging, short_path
from npumigrate.execution.runtime import Runtime
from npumigrate.execution.session_checks import check_sessions
from npumigrate.simulator.probes.transfers import SCRATCH_PREFIX
from npumigrate.terminal import console, plural, printable


def print_start(invocation: Invocation, runtime: Runtime) -> None:
    folder = "" if invocation.cwd == Path.cwd() else f" in {short_path(invocation.cwd)}"
    name = invocation.module or invocation.script.name
    line = f"Running {name}{folder} on the CPU simulator: {runtime.description}"
    console(stderr=True).print(Text(printable(line), "dim"))


def print_run_summary(outcome: Outcome, timeout: float | None) -> None:
    out = console(stderr=True)
    out.print()
    _print_sessions(out, outcome)
    for finding in distinct(check_sessions(outcome)):
        print_finding(out, finding)
    if crash := crashed_child([outcome], "The script", "warning"):
        print_finding(out, crash)
    _print_copies(out, outcome)
    steps = plural(outcome.steps, "training step")
    if outcome.timed_out:
        out.print(Text(f"Ended at the timeout of {timeout:g} s, after {steps}.", "bold red"))
    elif outcome.status:
        out.print(Text(f"The script {describe_status(outcome.status)} after {steps}.", "bold red"))
        if remedy := crash_remedy(outcome):
            out.print(printable(remedy))
    else:
        ending = "Stopped" if outcome.events(events.STOP) else "Finished"
        out.print(Text.assemble((f"{ending} after {steps}", "bold green"), " on the CPU. Nothing ran on an NPU."))


def _print_sessions(out: Console, outcome: Outcome) -> None:
    out.print(Text(plural(len(outcome.sessions), "session") + " opened", "bold"))
    rows = Counter((place(session.where), describe_config(session)) for session in outcome.sessions)
    for (where, config), count in rows.items():
        times = f" ({count} times)" if count > 1 else ""
        print_hanging(out, "  ", Text.assemble((where, "cyan"), f"{times}  {config}"))


def _print_copies(out: Console, outcome: Outcome) -> None:
    copies: dict[tuple[str, str], int] = {}
    # With --obs-sync, the staging helper uploads each checkpoint file from a temporary copy, under a temporary name.
    synced: dict[str, set[str]] = defaultdict(set)
    for record in outcome.events(events.COPY):
        source, target = record["source"], record["target"]
        if _is_helpers_own(source) or _is_helpers_own(target):
            continue
        if SCRATCH_PREFIX in source and "://" in target:
            folder, _, name = target.rpartition("/")
            synced[folder].add(name.removeprefix(SCRATCH_PREFIX))
        else:
            copies[_short_url(source), _short_url(target.partition(SCRATCH_PREFIX)[0])] = record["files"]
    copies.update((("checkpoints", folder), len(names)) for folder, names in synced.items())
    if copies:
        out.print(Text("Copied by moxing", "bold"))
    for (source, target), files in copies.items():
        print_hanging(out, "  ", f"{source} -> {target} ({plural(files, 'file')})")


def _is_helpers_own(url: str) -> bool:
    return url.endswith((f"{SCRATCH_PREFIX}paths.json", f"{SCRATCH_PREFIX}renames.json"))


def _short_url(url: str) -> str:
    return url if "://" in url else short_path(url)
