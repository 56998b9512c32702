"""A program that installs Python from a conda channel: CHANNEL VERSION PREFIX DOWNLOAD_FOLDER.

It has a process of its own because rattler's threads cannot be interrupted and would go on writing.
"""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def fetch(channel: str, version: str, prefix: Path, downloads: Path) -> None:
    print("Reading the channel's index", flush=True)
    records = await rattler.solve(
        [channel],
        [f"python {version}.* *cpython", "pip"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages ({megabytes:.0f} MB)", flush=True)
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def main(channel: str, version: str, prefix: str, downloads: str) -> int:
    try:
        asyncio.run(fetch(channel, version, Path(prefix), Path(downloads)))
    except Exception as error:  # rattler's errors have no common base
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Without finalizing the interpreter, which rattler's threads may still be calling into.
    os._exit(main(*sys.argv[1:]))
