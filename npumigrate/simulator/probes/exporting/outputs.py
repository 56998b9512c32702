"""Finds the outputs of a graph that a script runs in its own sessions: what it evaluates, short of the labels."""

from __future__ import annotations

import re
from typing import Any, Iterable

from npumigrate.simulator.graphs import in_order
from npumigrate.simulator.locations import made_by_simulator, origin
from npumigrate.simulator.probes.exporting.batches import is_covered
from npumigrate.simulator.probes.exporting.model import Output, Refusal, short_name
from npumigrate.simulator.probes.exporting.roles import AVERAGE_SUFFIX, RANDOM_OP, Roles
from npumigrate.simulator.probes.exporting.seen import SeenRun
from npumigrate.simulator.probes.labels import label_of
from npumigrate.simulator.probes.objectives import objective_of

_MOST_OUTPUTS = 6
_MOST_CANDIDATES = 12
_ACCURACY_OPS = ("Equal", "NotEqual", "InTopK", "InTopKV2")
_COMPARING_OP = re.compile(r"Sub|SquaredDifference|Mul|Equal|(Sparse)?SoftmaxCrossEntropyWithLogits")
# These turn scores into a decision.
_DECIDING_OPS = ("ArgMax", "ArgMin", "Round", "Greater", "GreaterEqual", "Less", "LessEqual", "Cast")
_SHAPING_OPS = ("Reshape", "Squeeze", "ExpandDims", "Identity", "Transpose", "StopGradient")
# As in `log(clip_by_value(p, 1e-10, 1))` and `log(1 - p + 1e-10)`.
_INSIDE_LOG = ("Maximum", "Minimum", "ClipByValue", "Add", "AddV2", "Sub")
# The scopes that TensorFlow's own losses and metrics make.
_LIBRARY_SCOPE = re.compile(r"cross_?entropy\w*logits|entropy_loss|sequence_loss|remove_squeezable", re.IGNORECASE)
_SAMPLING_SCOPE = re.compile(r"nce_loss|sampled_softmax_loss")
_DISTANCE_OPS = ("Square", "SquaredDifference", "Pow", "Sqrt", "Abs")
_LAST_OPS = ("Softmax", "Sigmoid", "Tanh")


def find_outputs(graph: Any, runs: list[SeenRun]) -> list[Output]:
    roles = Roles(graph, runs)
    evaluations = [run for run in runs if not run.training]
    steps = {run.reach for run in runs if run.training}
    predictions = [tensor for run in evaluations for tensor in run.fetched_arrays if _is_prediction(tensor, roles)]
    evaluated = [*map(_scores_behind, predictions), *_scored(_fetches(run.reach for run in evaluations), roles)]
    # The script may evaluate only after hours, but it has built the ops for that already.
    metrics = [op.outputs[0] for op in roles.from_labels - roles.gradients if op.type in _ACCURACY_OPS]
    losses = [loss for reach in steps for loss in objective_of(reach).losses]
    found: list[Any] = []
    for tensors in (evaluated, _scored(metrics, roles), _scored([*losses, *_fetches(steps)], roles)):
        found = found or [tensor for tensor in _distinct(tensors) if is_covered(tensor, runs)]
    trained = {variable.op.name for reach in steps for variable in objective_of(reach).weights}
    # The target network of a DQN is evaluated too, but never trained.
    found = [tensor for tensor in found if trained & _weight_names(tensor, roles)] or found
    found = _without_twins(_last_ones(found, roles), roles)
    sources = [roles.sources_of([tensor]) for tensor in found]
    is_one_model = 0 < len(found) <= _MOST_OUTPUTS and set().union(*sources) in sources
    fetched = {tensor.name for tensor in predictions}
    if not is_one_model or any(_may_be_loss(tensor, roles) for tensor in found if tensor.name not in fetched):
        raise Refusal(
            "the script does not show which tensors are the model's outputs. Name them with --outputs.",
            candidates=_candidates(found, roles),
        )
    states = [tensor for tensor in _next_states(found, runs, roles) if not any(tensor is other for other in found)]
    return [*(Output(tensor, sorted(roles.labels)) for tensor in found), *map(Output, states)]


def _next_states(outputs: list[Any], runs: list[SeenRun], roles: Roles) -> list[Any]:
    """Where the state of a recurrent network is an input, its next value must be an output."""
    sources = roles.sources_of(outputs)
    fed_back = {name: tensor for run in runs for name, tensor in run.fed_back.items() if name in sources}
    needs = {name: roles.sources_of([tensor]) for name, tensor in fed_back.items() if roles.is_computed(tensor)}
    return _distinct(fed_back[name] for name, needed in needs.items() if name in needed and needed <= sources)


def named_outputs(graph: Any, runs: list[SeenRun], names: list[str]) -> list[Output]:
    roles = Roles(graph, runs)
    return [Output(named_tensor(graph, name, "--outputs", roles), sorted(roles.labels)) for name in names]


def named_tensor(graph: Any, name: str, option: str, roles: Roles) -> Any:
    """`name` is that of a tensor, of an op, or of the Python variable that the script assigns the tensor to."""
    try:
        return graph.get_tensor_by_name(name if ":" in name else name + ":0")
    except (KeyError, ValueError):
        pass
    ops = [op for op in graph.get_operations() if op.outputs and op not in roles.gradients]
    matches = _last_ones([op.outputs[0] for op in ops if label_of(op.outputs[0]) == name], roles)
    matches = [tensor for tensor in matches if roles.is_data(tensor) or roles.is_computed(tensor)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise Refusal(f"{option} {name}: several tensors are called so. Give a name from this list.", None, matches)
    candidates = _candidates([], roles) if option == "--outputs" else []
    raise Refusal(f"{option} {name}: the script's graph has no such tensor.", None, candidates)


def _fetches(reaches: Iterable[Any]) -> list[Any]:
    """The tensors that these runs ask for. An op, such as the update of a metric, stands for all that it runs."""
    tensors = []
    for reach in set(reaches):
        for fetch in reach.fetches:
            if hasattr(fetch, "dtype") and not fetch.op.type.startswith("Assign"):
                tensors.append(fetch)
            elif not reach.training:
                tensors += [op.outputs[0] for op in reach.ops if op.type in _ACCURACY_OPS]
    return [tensor for tensor in tensors if tensor.dtype.name != "string"]


def _is_prediction(tensor: Any, roles: Roles) -> bool:
    needs_labels = tensor.op in roles.from_labels or tensor.op in roles.gradients
    return roles.is_computed(tensor) and not needs_labels and tensor.dtype.name != "string"


def _scored(results: list[Any], roles: Roles) -> list[Any]:
    """What these losses and metrics compare with the right answers."""
    ops = roles.behind(results) - roles.gradients
    scoring = ops & roles.from_labels
    if not scoring:
        comparisons = _comparisons_with_features(ops, roles)
        scoring = comparisons | roles.downstream(tensor.name for op in comparisons for tensor in op.outputs)
    found = []
    for op in ops & scoring:
        computed = [tensor for tensor in op.inputs if roles.is_computed(tensor)]
        # A later op of the loss only adds a penalty.
        if not any(tensor.op in scoring for tensor in computed):
            found += [_scores_behind(tensor, op) for tensor in computed]
    return found


def _comparisons_with_features(ops: set[Any], roles: Roles) -> set[Any]:
    """An autoencoder has no labels. After its last layer, it compares the result with its input."""
    inside = roles.behind(tensor for op in ops & roles.layers for tensor in op.inputs)
    return {
        op
        for op in ops - inside
        if _COMPARING_OP.fullmatch(op.type)
        and not _SAMPLING_SCOPE.search(op.name)
        and any(map(roles.is_computed, op.inputs))
        and any(roles.is_data(tensor) and not roles.is_computed(tensor) for tensor in op.inputs)
    }


def _may_be_loss(tensor: Any, roles: Roles) -> bool:
    """Whether a distance is computed after the last layer, as a contrastive loss does before it reads the labels."""
    inside = roles.behind(source for op in roles.behind([tensor]) & roles.layers for source in op.inputs)
    after = roles.behind([tensor]) - inside
    return any(op.type in _DISTANCE_OPS and roles.is_computed(op.outputs[0]) for op in after)


def _scores_behind(tensor: Any, reader: Any = None) -> Any:
    """Go back from a class number, or from the first ops of a loss, to the scores that the model gave."""
    in_log = False
    while True:
        op = tensor.op
        in_loss = _LIBRARY_SCOPE.search(op.name) or (reader is not None and op.name.startswith(reader.name + "/"))
        reshapes = op.type in _SHAPING_OPS and (in_loss or not tensor.dtype.is_floating)
        varying = [source for source in op.inputs if source.op.type != "Const"]
        if reshapes or op.type in _DECIDING_OPS:
            tensor = op.inputs[0]
        elif op.type == "Log":
            tensor, in_log = op.inputs[0], True
        elif in_log and op.type in _INSIDE_LOG and len(varying) == 1:
            tensor = varying[0]
        else:
            return tensor


def _distinct(tensors: Iterable[Any]) -> list[Any]:
    by_name = {tensor.name: tensor for tensor in tensors}
    return sorted(by_name.values(), key=lambda tensor: (tensor.op._id, tensor.value_index))


def _last_ones(tensors: list[Any], roles: Roles) -> list[Any]:
    """Leave out those that others are computed from, such as the logits of a softmax."""
    earlier = roles.behind(source for tensor in tensors for source in tensor.op.inputs)
    return [tensor for tensor in tensors if tensor.op not in earlier]


def _weight_names(tensor: Any, roles: Roles) -> frozenset[str]:
    return frozenset(op.name.replace(AVERAGE_SUFFIX, "") for op in roles.weights_of(tensor))


def _without_twins(tensors: list[Any], roles: Roles) -> list[Any]:
    """Where the same weights are used several times, as for training and for testing, keep the best use."""

    def layers(tensor: Any) -> set[Any]:
        return roles.behind([tensor]) & roles.layers

    def rank(tensor: Any) -> tuple[bool, int]:
        is_averaged = any(AVERAGE_SUFFIX in op.name for op in roles.weights_of(tensor))
        return not is_averaged, sum(bool(RANDOM_OP.match(op.type)) for op in roles.behind([tensor]))

    best: dict[frozenset[str], set[Any]] = {}
    for tensor in sorted(tensors, key=rank):
        best.setdefault(_weight_names(tensor, roles), layers(tensor))
    return [tensor for tensor in tensors if layers(tensor) == best[_weight_names(tensor, roles)]]


def _candidates(found: list[Any], roles: Roles) -> list[Any]:
    """The tensors that were found, those that end a model, and then the last result of each of the user's lines."""
    ops = [
        op
        for op in in_order(roles.downstream(tensor.name for op in roles.layers for tensor in op.outputs) | roles.layers)
        if op.outputs and op.outputs[0].shape.ndims != 0 and op.outputs[0].dtype.is_floating
        if _is_prediction(op.outputs[0], roles) and not op._control_flow_context and not made_by_simulator(op)
        if not _LIBRARY_SCOPE.search(op.name)
    ]
    last_of_line = list({origin(op): op for op in ops}.values())
    ends = [op for op in ops if op.type in _LAST_OPS][::-1][: _MOST_CANDIDATES // 2]
    tensors = [*found, *(op.outputs[0] for op in (*ends, *reversed(last_of_line)))]
    unique = list({short_name(tensor.name): tensor for tensor in tensors}.values())
    return _distinct(unique[:_MOST_CANDIDATES])
