"""Migrate TensorFlow 1.x training code to Ascend NPUs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from npumigrate.errors import NpumigrateError

if TYPE_CHECKING:
    from npumigrate.api import Migration, Settings, migrate_source

__version__ = "0.1.0"
__all__ = ["Migration", "NpumigrateError", "Settings", "migrate_source"]


def __getattr__(name: str) -> Any:
    """Loads the engine on first use, so that commands which do not rewrite start without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from npumigrate import api

    return getattr(api, name)
