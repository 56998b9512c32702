"""What --precision, --profiling, --aic-metrics, --aoe and --npu-option ask for, as keys of the NpuOptimizer."""

# Source: https://github.com/hicann/tensorflow, the guide's pages on profiling and on AOE

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.frameworks import npu_options
from npumigrate.frameworks.configs.options import profiling_options
from npumigrate.frameworks.npu_options import Setting
from npumigrate.rule_api import Settings
from npumigrate.settings import is_off
from npumigrate.staging.shared_folders import is_shared

_ON = ("on", "true", "yes")
_PIPE_METRICS = "PipeUtilization"
_METRICS = (
    _PIPE_METRICS,
    "ArithmeticUtilization",
    "Memory",
    "MemoryL0",
    "MemoryUB",
    "ResourceConflictRatio",
    "L2Cache",
    "MemoryAccess",
)
_CUSTOM_METRICS = r"Custom:0x[0-9a-fA-F]+(,0x[0-9a-fA-F]+){0,7}"
# With empty points, the adapter finds the first and last op of a step itself.
_PROFILING_DEFAULTS = {
    "output": "",
    "training_trace": "on",
    "task_trace": "on",
    "aicpu": "on",
    "fp_point": "",
    "bp_point": "",
    "aic_metrics": _PIPE_METRICS,
}


class OptionChanges(NamedTuple):
    """The options to set or remove in every NPU config."""

    options: Mapping[str, Setting | None]  # None takes a key out
    profiling: Mapping[str, str]  # what --profiling changes in the JSON of profiling_options

    @property
    def added(self) -> dict[str, Setting]:
        return {key: setting for key, setting in self.options.items() if setting}

    @property
    def removed(self) -> list[str]:
        return [key for key, setting in self.options.items() if setting is None]

    def setting(self, key: str, old: object) -> Setting | None:
        """Returns what a key becomes, given its old value. The profiler's other settings stay as they were."""
        if key == "profiling_options" and self.profiling:
            return Setting("s", _profiling_json(self.profiling, old))
        return self.options[key]

    def with_loop(self, length: int) -> OptionChanges:
        """Adds what the device needs to train this many steps in one call."""
        loop = {"iterations_per_loop": Setting("i", length), "enable_data_pre_proc": Setting("b", True)}
        return self._replace(options={**self.options, **loop})

    def describe(self) -> str:
        """Returns words such as "gets aoe_mode and loses profiling_mode"."""
        parts = []
        if self.added:
            parts.append(f"gets {', '.join(self.added)}")
        if self.removed:
            parts.append(f"loses {', '.join(self.removed)}")
        return " and ".join(parts)


def _profiling_json(changes: Mapping[str, str], old: object) -> str:
    import json  # most runs do not need it

    before = profiling_options(old)
    after = {**_PROFILING_DEFAULTS, **before, **changes}
    return str(old) if after == before else json.dumps(after)


def folder_of(key: str, value: object) -> str | None:
    """Returns the local folder that must exist for an option to work."""
    if key == "profiling_options":
        value = profiling_options(value).get("output")
    elif key not in ("dump_path", "work_path"):
        return None
    return value if isinstance(value, str) and value.strip("./") and "://" not in value else None


@cache
def changes_from(settings: Settings) -> OptionChanges:
    """Raises `NpumigrateError` for what the adapter would reject."""
    profiling = _profiling(settings)
    options: dict[str, Setting | None] = {}
    flags: dict[str, str] = {}
    for flag, key, text in _keys_and_values(settings, profiling):
        try:
            setting = npu_options.parse_setting(key, text) if text else None
        except NpumigrateError as error:
            raise NpumigrateError(f"{flag}: {error}{_other_precision_key(key, text)}") from None
        if options.setdefault(key, setting) != setting:
            both = flag if flags[key] == flag else f"{flags[key]} and {flag}"
            raise NpumigrateError(f"{both}: {key} is given two different values")
        flags[key] = flag
    changes = OptionChanges(options, profiling)
    for problem in npu_options.check_combination({key: setting.value for key, setting in changes.added.items()}):
        raise NpumigrateError(f"{problem.message}. Options that depend on each other go in one command.")
    return changes


def _keys_and_values(settings: Settings, profiling: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """Yields each flag with a key that it sets, and the text of the value. An empty text removes the key."""
    for flag, text in (("--precision", settings.precision), ("--aoe", settings.aoe)):
        if text == "":
            raise NpumigrateError(f"{flag} needs a mode")
    if settings.precision is not None:
        yield "--precision", "precision_mode", settings.precision
    if settings.aoe is not None:
        yield "--aoe", "aoe_mode", "" if is_off(settings.aoe) else settings.aoe
    if profiling:
        yield "--profiling", "profiling_options", _profiling_json(profiling, None)
        yield "--profiling", "profiling_mode", "true"
    elif settings.profiling is not None:
        yield "--profiling", "profiling_options", ""
        yield "--profiling", "profiling_mode", ""
    for item in settings.npu_option:
        key, equals, text = item.partition("=")
        if not equals or not re.fullmatch(r"[A-Za-z_][\w.]*", key.strip(), re.ASCII):
            raise NpumigrateError(f"--npu-option takes KEY=VALUE, such as mix_compile_mode=true, not {item!r}")
        if not text.isprintable():
            raise NpumigrateError(f"--npu-option: the value of {key} has a character that cannot be printed: {text!r}")
        yield "--npu-option", key.strip(), text


def _other_precision_key(key: str, text: str) -> str:
    is_newer = key == "precision_mode" and text in npu_options.known_options()["precision_mode_v2"].values
    return f". On r1.13.0 and later, use --npu-option precision_mode_v2={text}" if is_newer else ""


def _profiling(settings: Settings) -> dict[str, str]:
    """Returns what the flags change in the profiler's settings: nothing if it is off."""
    folder, metrics = settings.profiling, settings.aic_metrics
    if folder is None and metrics is not None:
        raise NpumigrateError("--aic-metrics needs --profiling DIR")
    if folder is None or is_off(folder):
        return {}
    _check_profiling_folder(folder)
    profiling = {"output": folder.replace("\\", "/")}
    if metrics is not None:
        _check_metrics(metrics)
        profiling["aic_metrics"] = metrics
    return profiling


def _check_profiling_folder(folder: str) -> None:
    if folder.startswith("-") or folder.lower() in _ON:
        raise NpumigrateError(
            f"--profiling needs the name of a folder, such as prof, or off, not {folder!r}. "
            f"For a folder of that name, write ./{folder}"
        )
    if not folder.strip() or not folder.isprintable():
        raise NpumigrateError(f"--profiling needs the name of a folder, not {folder!r}")
    if "://" in folder:
        raise NpumigrateError(
            f"--profiling needs a local folder, not {folder}. The folder goes to OBS with the job's other output."
        )
    if re.match(r"~|[A-Za-z]:[\\/]", folder):
        raise NpumigrateError(f"--profiling needs a path on the Linux machine that trains, such as prof, not {folder}")


def _check_metrics(metrics: str) -> None:
    if metrics not in _METRICS and not re.fullmatch(_CUSTOM_METRICS, metrics):
        raise NpumigrateError(
            f"--aic-metrics must be one of {', '.join(_METRICS)}, or Custom: with up to 8 registers, not {metrics!r}"
        )


def warnings_about(changes: OptionChanges) -> Iterator[str]:
    for key, setting in changes.added.items():
        if problem := npu_options.check_setting(key, setting):
            yield problem.message
        elif (option := npu_options.known_options()[key]).deprecated:
            yield f"{key} is deprecated in the NPU adapter."
        elif option.since:
            yield f"{key} needs npu_bridge {option.since} or later."
    if changes.options.get("auto_tune_mode"):
        yield "Newer adapters do not read auto_tune_mode. Use --aoe 2 instead."
    if changes.options.get("aoe_mode") == Setting("s", "1"):
        yield "A2 and A3 chips do not support AOE's mode 1. There, use --aoe 2."
    if changes.options.get("use_off_line") == Setting("b", False):
        yield "use_off_line=false keeps the whole graph off the NPU."
    loop = changes.options.get("iterations_per_loop")
    if loop and loop.value > 1:
        yield "Outside NPUEstimator, iterations_per_loop also needs set_iteration_per_loop(). See --loop-offload."
    if (folder := changes.profiling.get("output")) and is_shared(folder):
        yield (
            f"The profiler's data will not go to OBS, because the folder {folder!r} holds other files too. "
            "Give it one of its own, such as --profiling prof."
        )
    if warning := metrics_warning(changes.profiling):
        yield warning


def metrics_warning(profiling: Mapping[str, Any]) -> str | None:
    metrics = profiling.get("aic_metrics", _PIPE_METRICS)
    if metrics == _PIPE_METRICS:
        return None
    return f"The profiler measures {metrics}. Only --aic-metrics {_PIPE_METRICS} gives mte1_time and mte2_time."
