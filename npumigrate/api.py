"""Migrating source code from a program."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, AnyStr, Generic

from npumigrate.engine.files import migrate_bytes
from npumigrate.engine.finding import Note
from npumigrate.engine.validation import validate
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.settings import Settings as Settings
from npumigrate.source.encoding import encode_text


@dataclass(frozen=True)
class Migration(Generic[AnyStr]):
    code: AnyStr
    changed: bool
    findings: tuple[Note, ...]


def migrate_source(
    source: AnyStr,
    settings: Settings | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Migration[AnyStr]:
    """Migrate text or bytes, and return the same kind. Nothing is written, and no settings file is read.

    `path` says where the code lives, so that the modules that it imports are read; a name that ends in .ipynb makes
    it a notebook. `options` are fields of `Settings`. Bad settings and unparsable code raise `NpumigrateError`.
    """
    settings = replace(settings or Settings(), **{key: _as_field(key, value) for key, value in options.items()})
    for warning in validate(settings):
        warnings.warn(warning, stacklevel=2)
    data, decode = (source, bytes) if isinstance(source, bytes) else encode_text(source)
    name = Path(path or "<source>")
    result = migrate_bytes(data, name, settings, new_project({os.path.realpath(name)}), on_disk=path is not None)
    if result.error:
        raise NpumigrateError(f"{name}: {result.error}")
    code: Any = decode(result.migrated)
    return Migration(code, result.status == "changed", result.findings)


def _as_field(key: str, value: Any) -> Any:
    """A keyword's value in the type of its `Settings` field: `ignore="slim"` is a tuple, and `aoe=2` is text."""
    if isinstance(getattr(Settings, key, None), tuple):
        return (value,) if isinstance(value, str) else tuple(value)
    return value if value is None or isinstance(value, bool) else str(value)
