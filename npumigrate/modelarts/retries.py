"""Tries a request again after throttling or a passing failure."""

from __future__ import annotations

import ssl
import time
from collections.abc import Callable
from typing import TypeVar

from npumigrate.errors import NpumigrateError

Result = TypeVar("Result")

PAUSES = (1.0, 2.0, 4.0, 8.0, 16.0)  # in seconds


class PassingFailure(NpumigrateError):
    """A request that may work a moment later."""


def with_retries(request: Callable[[], Result]) -> Result:
    for pause in PAUSES:
        try:
            return request()
        except PassingFailure:
            time.sleep(pause)
    return request()


def connection_failure(endpoint: str, error: Exception, detail: str) -> NpumigrateError:
    """The error for a request that got no answer. The SDKs wrap a certificate error in several ways."""
    if isinstance(error, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in detail:
        return NpumigrateError(
            f"the certificate of {endpoint} is not trusted, or is for another host, so nothing was sent there. "
            "For a private endpoint, name its CA with --ca-file."
        )
    return PassingFailure(f"{endpoint} did not answer ({detail}). Check the network, the region and HTTPS_PROXY.")
