"""`npumigrate launcher`: write the script that starts a job on the user's own Ascend server."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from npumigrate.engine.helper_text import HelperState, helper_bytes, helper_state
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.helper_files import LAUNCHER
from npumigrate.source.writing import write_atomically
from npumigrate.terminal import printable

_DONE = {
    HelperState.MISSING: "Wrote {}.",
    HelperState.OLDER: "Upgraded {}.",
    HelperState.CURRENT: "{} is up to date.",
}
_REFUSED = {
    HelperState.EDITED: "{} was edited, so it is left as it is. For the current version, move it away first.",
    HelperState.USERS_FILE: "{} is not npumigrate's, so it is left as it is. Rename it, or name another folder.",
}


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> int:
    """Write npumigrate_launch.py into FOLDER, by default the current one.

    On your own Ascend server, that script starts one training process on each device, and stops them all when one
    fails. It needs only the server's Python 3.7 or later.
    """
    path = folder / f"{LAUNCHER}.py"
    state = helper_state(folder, LAUNCHER)
    if state in _REFUSED:
        raise NpumigrateError(_REFUSED[state].format(path))
    if state is not HelperState.CURRENT:
        try:
            write_atomically(path, helper_bytes(LAUNCHER), mode_from=None if path.exists() else Path(__file__))
        except NpumigrateError as error:
            raise NpumigrateError(f"{path} {error}") from None
    script = shlex.quote(path.as_posix())
    lines = (
        f"{_DONE[state].format(path)} On the server, source CANN's set_env.sh and run:",
        f"  python3 {script} SCRIPT [ARGS...]",
        "A script that was written for one device needs `npumigrate --distribute` first.",
    )
    click.echo(printable("\n".join(lines)), err=True)
    return 0
