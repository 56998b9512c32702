"""Which local files go up, as code or as data, and which never do."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatch
from itertools import filterfalse
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.modelarts.account import Keys, profile_path
from npumigrate.source.discovery import all_files
from npumigrate.source.display import shown

# The platform's limits for a code folder.
_MOST_ENTRIES = 1000
_MOST_BYTES = 5 * 10**9
_MOST_LEVELS = 32

_CREDENTIAL_FOLDERS = (".aws", ".azure", ".docker", ".gnupg", ".huaweicloud", ".kube", ".modelarts", ".ssh")
_CREDENTIAL_FILES = (
    ".env", ".env.*", "*.env", ".envrc", ".git-credentials", ".netrc", "_netrc", ".npmrc", ".obsutilconfig", ".pypirc",
    ".s3cfg", "credentials", "credentials*.csv", "credentials*.json", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa",
    "kaggle.json", "*.key", "*.p12", "*.pem", "*.pfx",
)  # fmt: skip
# A key that was pasted somewhere is in a small file. Reading a whole data set for it would take too long.
_LARGEST_SEARCHED = 2**20

Source = Path | bytes


def size_of(source: Source) -> int:
    return len(source) if isinstance(source, bytes) else source.stat().st_size


class FileChooser:
    """Collects, in `credentials`, the files that it left out for what they may hold."""

    def __init__(self, keys: Keys) -> None:
        self._secrets = [secret.encode() for secret in keys.secrets]
        self.credentials: list[Path] = []

    def code(self, root: Path, is_left_out: Callable[[Path], bool]) -> dict[str, Source]:
        """The files that git would keep, by their names below the root."""
        return self._named(root, filterfalse(is_left_out, all_files(root, for_data=False)))

    def data(self, place: Path, is_left_out: Callable[[Path], bool]) -> dict[str, Source]:
        """Projects usually keep their data out of git, so .gitignore does not count here."""
        return self._named(place, filterfalse(is_left_out, all_files(place, for_data=True)))

    def may_send(self, path: Path) -> bool:
        if not str(path).replace("\u3000", " ").isprintable():
            raise NpumigrateError(f"OBS cannot store the name of {str(path)!r}. Rename the file.")
        if _is_credential_file(path) or self._holds_a_key(path):
            self.credentials.append(path)
            return False
        return True

    def _named(self, root: Path, paths: Iterable[Path]) -> dict[str, Source]:
        if Path.home().resolve().is_relative_to(root.resolve()):
            raise NpumigrateError(
                f"{shown(root)} holds your whole home folder, so it is not uploaded. Use a folder of its own."
            )
        return {path.relative_to(root).as_posix(): path for path in paths if self.may_send(path)}

    def _holds_a_key(self, path: Path) -> bool:
        if not self._secrets or size_of(path) > _LARGEST_SEARCHED:
            return False
        content = path.read_bytes()
        return any(secret in content for secret in self._secrets)


def _is_credential_file(path: Path) -> bool:
    """A link counts as the file that it leads to."""
    real = Path(os.path.realpath(path))
    names = (path.name.lower(), real.name.lower())
    if any(fnmatch(name, pattern) for name in names for pattern in _CREDENTIAL_FILES):
        return True
    return real == Path(os.path.realpath(profile_path())) or any(part in _CREDENTIAL_FOLDERS for part in real.parts)


def refuse_too_much_code(root: Path, files: Mapping[str, Source]) -> None:
    folders = {folder for name in files for folder in Path(name).parents[:-1]}
    size = sum(map(size_of, files.values()))
    if len(files) + len(folders) > _MOST_ENTRIES:
        problem = f"has {len(files) + len(folders):,} files and folders, and ModelArts takes {_MOST_ENTRIES:,}"
    elif size > _MOST_BYTES:
        problem = f"has {size / 1e9:.1f} GB, and ModelArts takes {_MOST_BYTES // 10**9}"
    elif any(len(folder.parts) >= _MOST_LEVELS for folder in folders):
        problem = f"is deeper than the {_MOST_LEVELS} levels that ModelArts takes"
    else:
        return
    raise NpumigrateError(
        f"the code folder {shown(root)} {problem}. List what the job does not need in .gitignore, stage data with "
        "--obs-data LOCAL=job, or name a smaller folder with --code-dir."
    )
