"""Chooses a job's engine and flavour among those that a region offers."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from npumigrate.errors import NpumigrateError

_ENGINE_NAME = "Ascend-Powered-Engine"
_TENSORFLOW = "tensorflow_1.15"
# What a dry run shows, since it asks nobody.
_USUAL_VERSION = "tensorflow_1.15-cann_5.1.0-py_3.7-euler_2.8.3-aarch64"
_SIZES = {1: "xlarge", 2: "2xlarge", 4: "4xlarge", 8: "8xlarge"}
_DEVICES_PER_HOST = 8

Offers = list[dict[str, Any]]


class Wishes(NamedTuple):
    devices: int | None = None
    flavor: str | None = None
    pool: str | None = None
    engine: str | None = None
    image: str | None = None


class Hardware(NamedTuple):
    """`engine` and `resource` are those parts of the request."""

    engine: dict[str, Any]
    resource: dict[str, Any]
    devices: int


def choose(wishes: Wishes, engines: Offers | None = None, flavours: Offers | None = None) -> Hardware:
    """With no offers, it gives the usual names."""
    if wishes.flavor and wishes.devices:
        raise NpumigrateError("give --flavor or --devices, not both")
    wanted = wishes.devices or 1
    if wanted not in _SIZES and wanted % _DEVICES_PER_HOST:
        raise NpumigrateError(f"--devices takes 1, 2, 4, 8 or a multiple of 8, not {wanted}")
    hosts = max(wanted // _DEVICES_PER_HOST, 1)
    if flavours is None or wishes.pool:
        family = "modelarts.pool.visual" if wishes.pool else "modelarts.kat1"
        flavour = wishes.flavor or f"{family}.{_SIZES[wanted // hosts]}"
        per_host = next((count for count, size in _SIZES.items() if size in flavour.split(".")), 1)
    else:
        flavour, per_host = _offered_flavour(flavours, wishes.flavor, wanted // hosts)
    resource = {"flavor_id": flavour, "node_count": hosts}
    if wishes.pool:
        resource["pool_id"] = wishes.pool
    return Hardware(_engine(wishes, engines), resource, per_host * hosts)


def _offered_flavour(flavours: Offers, name: str | None, devices: int) -> tuple[str, int]:
    counts = {}
    for flavour in flavours:
        count = str(((flavour.get("flavor_info") or {}).get("npu") or {}).get("unit_num"))
        if count.isdecimal():
            counts[str(flavour.get("flavor_id"))] = int(count)
    for offered, count_offered in counts.items():
        if offered == name or (name is None and count_offered == devices):
            return offered, count_offered
    wanted = f"the flavour {name}" if name else f"a flavour with {devices} NPUs a host"
    offers = ", ".join(f"{offered} ({number})" for offered, number in counts.items()) or "none"
    raise NpumigrateError(f"this region does not offer {wanted}. Its Ascend flavours, with their NPUs: {offers}.")


def _engine(wishes: Wishes, engines: Offers | None) -> dict[str, Any]:
    if wishes.image and wishes.engine:
        raise NpumigrateError("give --engine or --image, not both")
    if wishes.image:
        # With an engine's name, the image is started as that engine's would be. The system packages include MoXing.
        return {"engine_name": _ENGINE_NAME, "image_url": wishes.image, "install_sys_packages": True}
    if engines is None:
        return {"engine_name": _ENGINE_NAME, "engine_version": wishes.engine or _USUAL_VERSION}
    names = {str(engine.get("engine_version")): str(engine.get("engine_name")) for engine in engines}
    versions = [version for version, name in names.items() if "ascend" in name.lower()]
    if wishes.engine:
        fitting = [version for version in versions if version == wishes.engine]
    else:
        fitting = [version for version in versions if version.lower().startswith(_TENSORFLOW)]
    if not fitting:
        raise NpumigrateError(
            f"this region has no Ascend engine {wishes.engine or 'with TensorFlow 1.15'}. "
            f"It has: {', '.join(versions) or 'none'}. Name one with --engine, or your own image with --image."
        )
    newest = max(fitting, key=lambda version: [int(number) for number in re.findall(r"\d+", version)])
    return {"engine_name": names[newest], "engine_version": newest}
