"""Records each rank's share of the work: which samples it trains on, and which files it writes."""

from __future__ import annotations

import builtins
import hashlib
import os
from typing import Any

from npumigrate.simulator import plan
from npumigrate.simulator.locations import caller
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.ranks import exchange, step_inputs
from npumigrate.simulator.sandbox.graph_paths import checkpoint_use
from npumigrate.simulator.sandbox.redirection import PathUse

# Of a larger batch, only this many rows are compared.
MOST_ROWS = 5000


def create(options: dict[str, Any]) -> Probe:
    if exchange.size() > 1:
        _watch_files()
        after_import("tensorflow.python.data.ops.dataset_ops", _watch_shuffles)
    return _Shares()


class _Shares(Probe):
    def before_run(self, run: Run) -> None:
        if run.training:
            run.wanted += step_inputs.read_tensors(run).values()
        if checkpoint_use(run.reach) is PathUse.SAVE:
            paths = [value for value in run.feeds.values() if isinstance(value, (str, bytes))]
            _record_file("checkpoint", paths[0] if paths else "")

    def after_run(self, run: Run) -> None:
        if not run.training:
            return
        batch = step_inputs.batch_in(run.session.graph, step_inputs.input_values(run))
        rows = zip(*[array[:MOST_ROWS] for array in batch.values()])
        plan.record(
            "samples",
            step=run.step,
            fed=batch.keys() <= run.feeds.keys(),
            digests=" ".join(_digest(row) for row in rows),
            where=caller(),
        )


def _digest(parts: Any) -> str:
    import numpy as np

    digest = hashlib.blake2b(digest_size=8)
    for part in map(np.asarray, parts):
        digest.update(repr(part.tolist()).encode() if part.dtype.hasobject else part.tobytes())
    return digest.hexdigest()


def _record_file(kind: str, path: Any) -> None:
    plan.record("rank-wrote", kind=kind, path=os.path.abspath(os.fsdecode(path)), where=caller())


def _watch_files() -> None:
    project = os.path.join(os.getcwd(), "")

    def is_written(path: Any, mode: Any) -> bool:
        return isinstance(path, (str, bytes, os.PathLike)) and str(mode).startswith(("w", "a", "x"))

    def open_file(original: Any, file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
        # Libraries keep their caches outside the project.
        if is_written(file, mode) and os.path.abspath(os.fsdecode(file)).startswith(project):
            _record_file("file", file)
        return original(file, mode, *args, **kwargs)

    def open_hdf5(original: Any, file: Any, name: Any, mode: Any = None, *args: Any, **kwargs: Any) -> None:
        if is_written(name, mode):
            _record_file("checkpoint", name)
        original(file, name, mode, *args, **kwargs)

    def open_events(original: Any, writer: Any, logdir: Any, *args: Any, **kwargs: Any) -> None:
        _record_file("summary", logdir)
        original(writer, logdir, *args, **kwargs)

    wrap(builtins, "open", open_file)
    after_import("h5py._hl.files", lambda module: wrap(module.File, "__init__", open_hdf5))
    after_import(
        "tensorflow.python.summary.writer.event_file_writer",
        lambda module: wrap(module.EventFileWriter, "__init__", open_events),
    )


def _watch_shuffles(module: Any) -> None:
    """Record a shard that is taken after a shuffle without a seed. A few steps would seldom show the overlap."""

    def shuffle(original: Any, dataset: Any, buffer_size: Any, seed: Any = None, *args: Any, **kwargs: Any) -> Any:
        shuffled = original(dataset, buffer_size, seed, *args, **kwargs)
        shuffled._npumigrate_unseeded = seed is None and module.ops.get_default_graph().seed is None
        return shuffled

    def shard(original: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_shuffled_without_seed(dataset):
            plan.record("shard-after-shuffle", where=caller())
        return original(dataset, *args, **kwargs)

    def apply(original: Any, dataset: Any, transformation_func: Any) -> Any:
        # --distribute writes `.apply(shard)` and `.apply(shard_in_training)`.
        if getattr(transformation_func, "__name__", "").startswith("shard"):
            return shard(original, dataset, transformation_func)
        return original(dataset, transformation_func)

    wrap(module.DatasetV2, "shuffle", shuffle)
    wrap(module.DatasetV2, "shard", shard)
    wrap(module.DatasetV2, "apply", apply)


def _is_shuffled_without_seed(dataset: Any) -> bool:
    pending = [dataset]
    for step in pending:
        if getattr(step, "_npumigrate_unseeded", False):
            return True
        # TensorFlow 1 puts an adapter around each step.
        pending += [step._dataset] if type(step).__name__ == "DatasetV1Adapter" else step._inputs()
    return False
