"""A program that installs Python from a conda channel: CHANNEL VERSION PREFIX DOWNLOAD_FOLDER.

It has a process of its own because rattler's threads cannot be interrupted and would go on writing.
"""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import rattler


async def fetch(channel: str, version: str, prefix: Path, downloads: Path) -> None:
    print("Reading the channel's index", flush=True)
    specs = [f"python {version}.* *cpython", "pip"]
    if hasattr(rattler, "install"):
        await _install(channel, specs, prefix, downloads)
    else:
        await _install_with_old_rattler(channel, specs, prefix, downloads)


async def _install(channel: str, specs: list[str], prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages ({megabytes:.0f} MB)", flush=True)
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


async def _install_with_old_rattler(channel: str, specs: list[str], prefix: Path, downloads: Path) -> None:
    """For py-rattler 0.2.1, the last release with a wheel for aarch64 with glibc older than 2.28."""
    old: Any = rattler  # The installed type hints describe the new API.
    indexes = await old.fetch_repo_data(
        channels=[old.Channel(channel, old.ChannelConfig())],
        platforms=[old.Platform.current(), old.Platform("noarch")],
        cache_path=downloads / "index",
        callback=None,
    )
    virtual_packages = [package.into_generic() for package in old.VirtualPackage.current()]
    records = old.solve([old.MatchSpec(spec) for spec in specs], indexes, virtual_packages=virtual_packages)
    print(f"Downloading {len(records)} packages", flush=True)
    await old.link(records, prefix, downloads / "packages")


def main(channel: str, version: str, prefix: str, downloads: str) -> int:
    try:
        asyncio.run(fetch(channel, version, Path(prefix), Path(downloads)))
    except Exception as error:  # rattler's errors have no common base
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Skip Python's shutdown, because rattler's threads may still call into the interpreter.
    os._exit(main(*sys.argv[1:]))
