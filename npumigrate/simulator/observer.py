"""Watches every session from outside: records its config, counts training steps, and tells the probes."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import time
from typing import Any, Callable, Iterator

from npumigrate.simulator import device_runs, plan, stopping
from npumigrate.simulator.graphs import Reach, leaves, reach_of
from npumigrate.simulator.locations import caller, keras_frames
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe, Run

_probes: list[Probe] = []
_session_numbers = itertools.count(1)
_plain_run: Callable[..., Any]
_steps = 0


def install(probes: list[Probe]) -> None:
    _probes[:] = probes
    after_import("tensorflow.python.client.session", _patch)


def fetch_unobserved(session: Any, fetches: Any, feeds: Any = None) -> Any:
    """Run fetches for a probe. The run is not counted, and no probe is told of it."""
    return _plain_run(session, fetches, feeds)


def session_number(session: Any) -> int:
    """The number that the session has in the records."""
    return int(session._npumigrate_watch.number)


def config_of(session: Any) -> Any:
    """The script's own ConfigProto, without the changes of the probes."""
    return session._npumigrate_watch.config


def _patch(module: Any) -> None:
    global _plain_run
    _plain_run = module.BaseSession.run
    wrap(module.BaseSession, "__init__", _open)
    wrap(module.BaseSession, "run", _run)
    wrap(module.BaseSession, "make_callable", _make_callable)
    wrap(module.BaseSession, "_make_callable_from_options", _KerasFunction)


class _Watch:
    """What is known about one session."""

    def __init__(self, config: Any) -> None:
        self.number = next(_session_numbers)
        self.config = config
        self._reaches: dict[Any, Reach] = {}

    def reach(self, fetches: list[Any], fed: frozenset[str]) -> Reach:
        key = (tuple(fetch.name for fetch in fetches), fed)
        if key not in self._reaches:
            if not self._reaches:
                plan.record("session-ran", session=self.number, has_bridge="npu_bridge" in sys.modules)
            self._reaches[key] = reach_of(tuple(fetches), fed)
        return self._reaches[key]


def _open(original: Any, session: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
    from tensorflow.core.protobuf.config_pb2 import ConfigProto

    if config is not None and not isinstance(config, ConfigProto):
        original(session, target, graph, config)  # Let TensorFlow raise its own error.
        return
    given, used = ConfigProto(), ConfigProto()
    if config is not None:
        given.CopyFrom(config)
        used.CopyFrom(config)
    for probe in _probes:
        probe.configure(used)
    if config is None and not used.ByteSize():
        original(session, target, graph, None)
    else:
        original(session, target, graph, used)
        session._config = given  # The script sees its own config, not the probes' copy.
    watch = session._npumigrate_watch = _Watch(given)
    by_keras = any(frame.f_code.co_name == "get_session" for frame in keras_frames())
    plan.record("session", session=watch.number, where=caller(), by_keras=by_keras, **_describe(given))


def _describe(config: Any) -> dict[str, Any]:
    rewrites = config.graph_options.rewrite_options
    return {
        "optimizers": [
            {"name": entry.name, "options": {key: _option(item) for key, item in entry.parameter_map.items()}}
            for entry in rewrites.custom_optimizers
        ],
        "remapping": _enum_name(rewrites, "remapping"),
        # Huawei's guide assigns RewriterConfig.OFF, a number that this field's own enum calls MANUAL.
        "memory_optimization": _enum_name(rewrites, "memory_optimization").replace("MANUAL", "OFF"),
        "passes": list(rewrites.optimizers),
        "text": str(config),
    }


def _enum_name(message: Any, field: str) -> str:
    return str(message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name)


def _option(attribute: Any) -> dict[str, Any]:
    field = attribute.WhichOneof("value")
    value = getattr(attribute, field) if field else None
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
        return {"field": field, "value": value, "is_folder": "\0" not in value and os.path.isdir(value)}
    return {"field": field, "value": value}


def _run(original: Any, session: Any, fetches: Any, feed_dict: Any = None, *args: Any, **kwargs: Any) -> Any:
    try:
        elements = [session.graph.as_graph_element(fetch) for fetch, _ in leaves(fetches)]
        feeds = dict(_named_feeds(session.graph, feed_dict or {}))
    except (TypeError, ValueError, KeyError, IndexError, AttributeError):
        elements = []
    if not elements:  # There is nothing to run, or TensorFlow will raise its own error.
        return original(session, fetches, feed_dict, *args, **kwargs)

    reach = session._npumigrate_watch.reach(elements, frozenset(feeds))
    if feed_dict:
        for probe in _probes:
            feed_dict = {key: probe.replace_feed(reach, value) for key, value in feed_dict.items()}

    def call(wanted: list[Any], args: Any = args, kwargs: Any = kwargs) -> tuple[Any, list[Any]]:
        if wanted:
            result, extra = original(session, (fetches, wanted), feed_dict, *args, **kwargs)
        else:
            result, extra = original(session, fetches, feed_dict, *args, **kwargs), []
        return result, [value for _, value in leaves(fetches, result)] + extra

    watch = session._npumigrate_watch
    steps = device_runs.steps_in_run(session, watch.config, reach, feeds, fetch_unobserved)
    if plan.current.on_device:  # A real device repeats the step itself.
        return _observe(session, elements, feeds, call, keys=_keys(fetches), steps=steps)
    for _ in range(steps - 1):
        # Only the last step of a device's loop gets the run options and the metadata.
        _observe(session, elements, feeds, lambda wanted: call(wanted, (), {}), keys=_keys(fetches))
    return _observe(session, elements, feeds, call, keys=_keys(fetches))


def _keys(fetches: Any) -> dict[str, str]:
    """Return the keys that the script gave its fetches, by tensor name, if it passed a dict."""
    if not isinstance(fetches, dict):
        return {}
    # A monitored session puts the script's own fetches under "caller".
    return {
        item.name: key
        for key, item in fetches.items()
        if isinstance(key, str) and key != "caller" and hasattr(item, "op")
    }


def _named_feeds(graph: Any, feed_dict: Any) -> Iterator[tuple[str, Any]]:
    for key, value in feed_dict.items():
        if hasattr(key, "dense_shape"):
            parts = zip((key.indices, key.values, key.dense_shape), value)
            yield from ((tensor.name, part) for tensor, part in parts if tensor is not None)
        else:
            yield from ((graph.as_graph_element(leaf).name, part) for leaf, part in leaves(key, value))


def _make_callable(
    original: Any, session: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False
) -> Any:
    if feed_list:  # With feeds, TensorFlow's own callable calls `run`, so it is observed already.
        return original(session, fetches, feed_list, accept_options)
    original(session, fetches, feed_list, accept_options)  # Only to check the arguments.
    return lambda **options: session.run(fetches, **options)


class _KerasFunction:
    """Keras never calls `run`: it registers its feeds and fetches once, and calls the handle."""

    def __init__(self, make: Any, session: Any, options: Any) -> None:
        self._make, self._session, self._options = make, session, options
        self._handles: dict[tuple[str, ...], Any] = {(): make(session, options)}
        self._connected = {
            link.to_tensor: session.graph.as_graph_element(link.from_tensor) for link in options.tensor_connection
        }
        self._elements = [session.graph.as_graph_element(name) for name in options.fetch]
        self._others = [session.graph.as_graph_element(name) for name in options.target]

    def __call__(self, *arguments: Any, **kwargs: Any) -> Any:
        def call(wanted: list[Any]) -> tuple[Any, list[Any]]:
            values = list(self._handle(tuple(tensor.name for tensor in wanted))(*arguments, **kwargs))
            own = values[: len(self._elements)]
            return own, own + [None] * len(self._others) + values[len(own) :]

        feeds = dict(zip(self._options.feed, arguments))
        return _observe(self._session, self._elements + self._others, feeds, call, self._connected)

    def _handle(self, extra: tuple[str, ...]) -> Any:
        if extra not in self._handles:
            options = type(self._options)()
            options.CopyFrom(self._options)
            options.fetch.extend(extra)
            self._handles[extra] = self._make(self._session, options)
        return self._handles[extra]


def _observe(
    session: Any,
    elements: list[Any],
    feeds: dict[str, Any],
    call: Callable[[list[Any]], tuple[Any, list[Any]]],
    connected: dict[str, Any] | None = None,
    keys: dict[str, str] | None = None,
    steps: int = 1,
) -> Any:
    """Make one call into TensorFlow, tell the probes, and return its result.

    `call` takes the extra tensors that the probes want. Keras computes the `connected` tensors and passes them
    to placeholders, but does not fetch them. `steps` is the number of training steps that the one call makes.
    """
    global _steps
    watch = session._npumigrate_watch
    connected = connected or {}
    reach = watch.reach([*elements, *connected.values()], frozenset((*connected, *feeds)))
    if reach.training and _is_at_step_limit():
        stopping.refuse_step()
    foreground = reach.training or threading.current_thread() is threading.main_thread()
    step = _steps + steps if reach.training else _steps
    run = Run(session, watch.config, reach, feeds, step, foreground, keys or {}, connected)
    for probe in _probes:
        probe.before_run(run)
    fetched = {element.name for element in elements}
    wanted = list({tensor.name: tensor for tensor in run.wanted if tensor.name not in fetched}.values())
    run.started = time.perf_counter()
    result, values = call(wanted)
    run.ended = time.perf_counter()
    run.values = {item.name: value for item, value in zip(elements + wanted, values) if value is not None}
    if reach.training:
        _steps += steps
        plan.record("step", step=_steps, session=watch.number, seconds=run.ended - run.started)
        if _is_at_step_limit():
            stopping.end_keras_fit()
    for probe in _probes:
        probe.after_run(run)
    return result


def _is_at_step_limit() -> bool:
    return plan.current.steps is not None and _steps >= plan.current.steps
