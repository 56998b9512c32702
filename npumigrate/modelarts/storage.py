"""The calls to OBS."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi
import requests
from obs import ObsClient, progress

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime.cache import cache_folder
from npumigrate.modelarts.account import Endpoints, Keys
from npumigrate.modelarts.error_codes import explained
from npumigrate.modelarts.retries import PassingFailure, connection_failure, with_retries

# A larger file goes up in parts, so that a cut loses only the parts that were on their way.
PART_SIZE = 16 * 2**20
_MOST_PARTS = 10_000
_TIMEOUT_SECONDS = 60


class StoredObject(NamedTuple):
    name: str  # below the folder that was listed
    size: int
    etag: str

    def has_content_of(self, source: Path | bytes) -> bool:
        """OBS's tag is the MD5 of an object, or of its parts' MD5s. Any other tag counts as a difference."""
        if isinstance(source, bytes):
            return self.etag == _md5(source).hexdigest()
        if source.stat().st_size != self.size:
            return False
        whole, parts = _md5(), []
        with source.open("rb") as file:
            while part := file.read(_part_size(self.size)):
                whole.update(part)
                parts.append(_md5(part).digest())
        return self.etag in (whole.hexdigest(), f"{_md5(b''.join(parts)).hexdigest()}-{len(parts)}")


class _Notifier(progress.ProgressNotifier):  # type: ignore[misc]
    """The SDK's own drops its callback at the end, while its thread may still call it. That prints a traceback."""

    def end(self) -> None:
        self._queue.put(None)


progress.ProgressNotifier = _Notifier


class Storage:
    def __init__(self, keys: Keys, endpoints: Endpoints) -> None:
        self._keys = keys
        self._endpoint = endpoints.obs
        self._ca_file = endpoints.ca_file or certifi.where()
        self._client = ObsClient(
            keys.access_key,
            keys.secret_key,
            server=endpoints.obs,
            security_token=keys.token or None,
            security_provider_policy=None,  # any other lets it look for keys on other hosts
            ssl_verify=self._ca_file,
            timeout=_TIMEOUT_SECONDS,
            max_retry_count=0,
            max_redirect_count=1,  # the first redirect ends the request
            **_proxy_settings(endpoints.obs),
        )
        # The SDK checks the certificate's chain, but not that it is for this host.
        if self._client.context:
            self._client.context.check_hostname = True

    def objects(self, folder_url: str) -> Iterator[StoredObject]:
        bucket, prefix = _bucket_and_key(folder_url.rstrip("/") + "/")
        marker = None
        while True:
            page = self._call(self._client.listObjects, bucket, prefix=prefix or None, marker=marker).body
            for item in page.contents:
                if not item.key.endswith("/"):
                    yield StoredObject(item.key.removeprefix(prefix), item.size, item.etag.strip('"'))
            if not page.is_truncated:
                return
            marker = page.next_marker or page.contents[-1].key

    def has_objects(self, url: str) -> bool:
        """The URL may name a folder or one file."""
        bucket, key = _bucket_and_key(url.rstrip("/"))
        first = self._call(self._client.listObjects, bucket, prefix=key or None, max_keys=1).body.contents
        return any(item.key == key for item in first) or any(True for _ in self.objects(url))

    def copy(self, source_url: str, url: str) -> None:
        self._call(self._client.copyObject, *_bucket_and_key(source_url), *_bucket_and_key(url))

    def make_folder(self, url: str) -> None:
        self._call(self._client.putContent, *_bucket_and_key(url.rstrip("/") + "/"), "")

    def upload(self, source: Path | bytes, url: str, on_bytes: Callable[[int], None]) -> None:
        """`on_bytes` is told how much of a large file has arrived so far."""
        bucket, key = _bucket_and_key(url)
        if isinstance(source, bytes) or source.stat().st_size <= PART_SIZE:
            self._call(
                self._client.putContent, bucket, key, source if isinstance(source, bytes) else source.read_bytes()
            )
            return
        record = cache_folder() / "uploads" / _md5(f"{self._endpoint} {url}".encode()).hexdigest()
        record.parent.mkdir(parents=True, exist_ok=True)
        self._call(
            self._client.uploadFile,
            bucket,
            key,
            str(source),
            partSize=_part_size(source.stat().st_size),
            taskNum=4,
            enableCheckpoint=True,
            checkpointFile=str(record),
            progressCallback=lambda sent, total, seconds: on_bytes(sent),
        )

    def download(self, url: str, target: Path) -> None:
        self._call(self._client.getObject, *_bucket_and_key(url), downloadPath=str(target))

    def read_signed(self, url: str) -> Iterator[bytes] | None:
        """The content behind a signed address, such as ModelArts gives for a log. None unless it is on this OBS."""
        own, parts = urlsplit(self._endpoint), urlsplit(url)
        if parts.scheme != own.scheme or not f".{parts.hostname}".endswith(f".{own.hostname}"):
            return None
        try:
            reply = requests.get(
                url, stream=True, timeout=_TIMEOUT_SECONDS, verify=self._ca_file, allow_redirects=False
            )
        except requests.RequestException:
            return None
        return reply.iter_content(2**20) if reply.status_code == 200 else None

    def _call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        def attempt() -> Any:
            try:
                reply = function(*arguments, **keywords)
            except Exception as error:  # the SDK raises plain `Exception`
                raise connection_failure(self._endpoint, error, self._keys.hidden(str(error))) from None
            if reply.status < 300:
                return reply
            message = self._keys.hidden(explained("OBS", reply.status, reply.errorCode, reply.errorMessage))
            failure = PassingFailure if reply.status == 429 or reply.status >= 500 else NpumigrateError
            raise failure(f"obs://{arguments[0]}: {message}")

        return with_retries(attempt)


def _bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def _part_size(file_size: int) -> int:
    return max(PART_SIZE, file_size // _MOST_PARTS + 1)


def _md5(content: bytes = b"") -> hashlib._Hash:
    return hashlib.md5(content, usedforsecurity=False)


def _proxy_settings(endpoint: str) -> dict[str, Any]:
    """This SDK does not read the proxy variables by itself."""
    target = urlsplit(endpoint)
    address = getproxies().get(target.scheme)
    if not address or proxy_bypass(target.netloc):
        return {}
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    settings: dict[str, Any] = {"proxy_host": proxy.hostname, "proxy_port": proxy.port or 80}
    if proxy.username:
        settings.update(proxy_username=unquote(proxy.username), proxy_password=unquote(proxy.password or ""))
    return settings
