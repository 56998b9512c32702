"""Loads Huawei's SDKs, which are an extra and slow to import."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.modelarts.account import Endpoints, require_keys

if TYPE_CHECKING:
    from npumigrate.modelarts.service import Service
    from npumigrate.modelarts.storage import Storage


class Connection(NamedTuple):
    service: Service
    storage: Storage


def connect(endpoints: Endpoints) -> Connection:
    """Sends nothing yet."""
    try:
        from npumigrate.modelarts.service import Service
        from npumigrate.modelarts.storage import Storage
    except ImportError as error:
        raise NpumigrateError(
            f'this command needs Huawei\'s SDKs ({error}). Install them with: pip install "npumigrate[modelarts]" '
            'or, in a clone of npumigrate: pip install -e ".[modelarts]"'
        ) from None
    keys = require_keys()
    return Connection(Service(keys, endpoints), Storage(keys, endpoints))
