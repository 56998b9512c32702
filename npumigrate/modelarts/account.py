"""The user's keys, and the hosts that may get them."""

from __future__ import annotations

import configparser
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from npumigrate.errors import NpumigrateError
from npumigrate.source.encoding import decode_text

_VARIABLE_PREFIX = "HUAWEICLOUD_SDK_"
_REGION = r"[a-z]{2,}(-[a-z0-9]+)+"
# Huawei's SDK has this one region's ModelArts under another domain.
_MODELARTS_UNDER_CN = "ap-southeast-1"


@dataclass(frozen=True)
class Keys:
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    token: str = field(repr=False)
    project_id: str

    @property
    def secrets(self) -> list[str]:
        return [secret for secret in (self.token, self.secret_key, self.access_key) if secret]

    def hidden(self, text: str) -> str:
        """The text without any of the keys. Servers repeat them in errors, and scripts print them."""
        for secret in self.secrets:
            text = text.replace(secret, "[key]")
        return text


@dataclass(frozen=True)
class Endpoints:
    region: str
    modelarts: str
    obs: str
    ca_file: str | None = None


def profile_path() -> Path:
    return Path(os.environ.get(f"{_VARIABLE_PREFIX}CREDENTIALS_FILE") or "~/.huaweicloud/credentials").expanduser()


def find_keys() -> Keys:
    """From the SDK's variables if they have a key, and otherwise from its profile file. Any part may be empty."""
    names = ("ak", "sk", "security_token", "project_id")
    found = {name: os.environ.get(_VARIABLE_PREFIX + name.upper(), "").strip() for name in names}
    if not (found["ak"] or found["sk"]):
        profile = _read_profile(profile_path())
        project_id = found["project_id"] or profile.get("project_id", "")
        found = {name: profile.get(name, "") for name in names} | {"project_id": project_id}
    return Keys(found["ak"], found["sk"], found["security_token"], found["project_id"])


def require_keys() -> Keys:
    """The SDKs would ask other hosts for what is missing, so that is refused here."""
    keys = find_keys()
    if not (keys.access_key and keys.secret_key):
        raise NpumigrateError(
            f"there are no Huawei Cloud keys. Set {_VARIABLE_PREFIX}AK and {_VARIABLE_PREFIX}SK, or write ak and sk "
            f"under [basic] in {profile_path()}. The console makes them under My Credentials, Access Keys."
        )
    if not all(re.fullmatch(r"[!-~]+", secret) for secret in keys.secrets):
        raise NpumigrateError(
            "one of the Huawei Cloud keys has a space or a character that is not ASCII. Copy it again."
        )
    if not re.fullmatch(r"[\w-]+", keys.project_id, re.ASCII):
        raise NpumigrateError(
            f"the project id is missing or not valid. Set {_VARIABLE_PREFIX}PROJECT_ID, or project_id in the profile "
            "file. The console lists one for each region, under My Credentials, API Credentials."
        )
    return keys


def _read_profile(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(decode_text(path.read_bytes()))
    except (configparser.Error, NpumigrateError):
        # The parser's own message would quote the line, which may hold a key.
        raise NpumigrateError(f"{path} is not a valid INI file. It needs a line [basic], and then ak = ...") from None
    return dict(parser["basic"]) if parser.has_section("basic") else {}


def endpoints_for(region: str | None, modelarts: str | None, obs: str | None, ca_file: str | None) -> Endpoints:
    """Huawei's hosts for a region, where no others are given."""
    if not region:
        raise NpumigrateError("give the region of your bucket, as in --region cn-north-4")
    if not re.fullmatch(_REGION, region):
        raise NpumigrateError(f"--region takes a name such as cn-north-4, not {region!r}")
    if ca_file and not os.path.isfile(ca_file):
        raise NpumigrateError(f"--ca-file {ca_file} is not a file")
    domain = "myhuaweicloud.cn" if region == _MODELARTS_UNDER_CN else "myhuaweicloud.com"
    return Endpoints(
        region,
        _as_endpoint(modelarts or f"modelarts.{region}.{domain}"),
        _as_endpoint(obs or f"obs.{region}.myhuaweicloud.com"),
        ca_file and os.path.abspath(ca_file),
    )


def _as_endpoint(text: str) -> str:
    url = text.rstrip("/") if "://" in text else f"https://{text.rstrip('/')}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"https?://[\w.:\[\]-]+", url, re.ASCII):
        raise NpumigrateError(
            f"an endpoint is a host with an optional port, such as https://obs.example.cn, not {text!r}"
        )
    return url


def is_huaweis(endpoint: str) -> bool:
    """Only the two services count. Other names in Huawei's domain, such as buckets, belong to its customers."""
    return bool(re.fullmatch(rf"(https://)?(modelarts|obs)\.{_REGION}\.myhuaweicloud\.(com|cn|eu)/?", endpoint))
