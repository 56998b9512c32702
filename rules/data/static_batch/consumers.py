"""Follows a dataset forward, to learn whether it feeds training or evaluation.

One input function often serves both, so each way out of a function is followed by itself, as a `Route`. What a route
reaches decides: `Estimator.train`, `Model.evaluate`, an optimizer. Names can always show that a route evaluates, but
show that it trains only where the trail ends.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.rule_api import Module
from npumigrate.semantics.mentions import imported_by_name, readers, reads_of, words_in
from npumigrate.semantics.scopes import FUNCTIONS, Function
from npumigrate.semantics.signatures import argument, last_name

from .routes import EVALUATION_WORDS, Exit, Purpose, Route, passed_argument, references_to, word_set

_TRAINERS = word_set("train fit fit_generator TrainSpec")
_EVALUATORS = word_set("evaluate evaluate_generator predict predict_generator EvalSpec ValidationMonitor")
_OPTIMIZERS = word_set("minimize compute_gradients gradients create_train_op optimize_loss")
_ITERATORS = word_set("make_one_shot_iterator make_initializable_iterator make_initializer")
_REGROUPERS = word_set("unbatch batch padded_batch flat_map interleave map_and_batch window group_by_window")
_NOT_DATA = word_set(
    "output_types output_shapes output_classes element_spec shape get_shape dtype print "
    "get_output_types get_output_shapes from_structure from_string_handle"
)
_PASS_ON = word_set("partial zip concatenate iter next get_single_element")
_PLACEHOLDERS = (".placeholder()", ".placeholder_with_default()", ".sparse_placeholder()")
_MOST_STEPS = 3000
_MOST_EXITS = 5


class _Step(NamedTuple):
    module: Module
    node: ast.AST
    route: Route
    is_whole: bool = True  # the data itself, and not something computed from it
    is_start: bool = False  # an iterator's initialiser
    is_borrowed: bool = False  # inside a function that was handed the data; its call carries the result on
    slot: int | None = None  # the data's place in the tuple that this is


def routes_of(module: Module, dataset: ast.expr) -> list[Route]:
    return _Trail(module, dataset).follow()


class _Trail:
    def __init__(self, module: Module, dataset: ast.expr) -> None:
        self._routes = [Route()]
        self._first = _Step(module, dataset, self._routes[0])

    def follow(self) -> list[Route]:
        steps, seen = [self._first], {self._first}
        for step in steps:
            if len(steps) > _MOST_STEPS:
                return [*self._routes, Route()]
            for following in self._after(step):
                if following not in seen:
                    seen.add(following)
                    steps.append(following)
        return [
            route for route in self._routes if route.reached or route.is_lost or route.is_fed or not route.is_forked
        ]

    def _fork(self, step: _Step, *exits: Exit) -> _Step:
        parent = step.route
        parent.is_forked = True
        self._routes.append(Route((*parent.exits, *exits), set(parent.words), is_iterated=parent.is_iterated))
        return step._replace(route=self._routes[-1])

    def _after(self, step: _Step) -> Iterator[_Step]:
        node = step.node
        outer = step.module.parent(node)
        if step.route.is_iterated and not step.is_start and _is_fed(step.module, node):
            step.route.is_fed = True
        elif isinstance(outer, ast.Attribute):
            if outer.attr not in _NOT_DATA:
                yield step._replace(node=outer, is_start=step.is_start or outer.attr == "initializer", slot=None)
        elif isinstance(outer, ast.Call | ast.keyword):
            call = step.module.parent(outer) if isinstance(outer, ast.keyword) else outer
            if isinstance(call, ast.Call):
                yield from self._through_call(step, call)
        elif isinstance(outer, ast.Assign):
            for target in outer.targets:
                yield from self._stored(step, target)
        elif isinstance(outer, ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
            yield from self._stored(step, outer.target)
        elif isinstance(outer, ast.For | ast.comprehension):
            yield from (
                self._stored(self._iterated(step)._replace(slot=None), outer.target) if node is outer.iter else ()
            )
        elif isinstance(outer, ast.Return):
            function = step.module.function(outer)
            yield from self._returned(step, function) if function and not step.is_borrowed else ()
        elif isinstance(outer, ast.expr):
            is_computed = isinstance(outer, ast.BinOp | ast.UnaryOp | ast.Compare)
            slot = _slot_in(outer, node)
            yield step._replace(node=outer, is_whole=step.is_whole and not is_computed, slot=slot)

    def _iterated(self, step: _Step) -> _Step:
        if step.route.is_iterated:
            return step
        step = self._fork(step)
        step.route.is_iterated = True
        return step

    def _through_call(self, step: _Step, call: ast.Call) -> Iterator[_Step]:
        module, route, name = step.module, step.route, last_name(call.func)
        is_method = step.node is call.func
        if name in _NOT_DATA:
            return
        if step.is_start:
            route.starts.update(_starts(module, call) if name == "run" else ())
            yield from [step._replace(node=call)] if name == "group" else ()
        elif name in _ITERATORS or name == "string_handle":
            step = self._iterated(step)
            # A shared iterator serves several datasets, so what it feeds says nothing about this one.
            is_shared = name in ("make_initializer", "string_handle")
            step.route.is_lost |= is_shared
            yield step._replace(node=call, is_start=is_shared)
        elif is_method:
            if not route.is_iterated and _regroups(call):
                route.reached.add(Purpose.REGROUPING)
            else:
                yield step._replace(node=call)
        elif purpose := _purpose_of(step, call):
            route.reached.add(purpose)
        else:
            inner = list(self._entered(step, call))
            yield from inner
            if step.is_whole and not route.is_iterated and not inner and name not in _PASS_ON:
                route.reached.add(Purpose.UNKNOWN)
            is_whole = step.is_whole and (name in _PASS_ON or not route.is_iterated)
            yield step._replace(node=call, is_whole=is_whole, slot=None)

    def _entered(self, step: _Step, call: ast.Call) -> Iterator[_Step]:
        for callee in step.module.values(call.func):
            is_class = isinstance(callee.node, ast.ClassDef)
            for target in callee.module.member(callee, "__init__") if is_class else [callee]:
                function, home = target.node, target.module
                if not isinstance(function, FUNCTIONS):
                    continue
                for parameter in (*function.args.args, *function.args.kwonlyargs):
                    if passed_argument(home, function, call, parameter) is step.node:
                        for read in readers(home, parameter.arg, parameter):
                            yield step._replace(module=home, node=read, is_borrowed=True)

    def _stored(self, step: _Step, target: ast.expr) -> Iterator[_Step]:
        module = step.module
        if isinstance(target, ast.Tuple | ast.List):
            is_placed = step.slot is not None and not any(isinstance(item, ast.Starred) for item in target.elts)
            for item in target.elts[step.slot :][:1] if is_placed else target.elts:
                yield from self._stored(step._replace(slot=None), item)
            return
        while isinstance(target, ast.Starred | ast.Subscript):
            target, step = target.value, step._replace(slot=None)
        name = last_name(target) or ""
        if step.is_whole:
            step.route.words |= words_in(name)
        reads: list[tuple[Module, ast.expr]]
        if isinstance(target, ast.Name):
            sources = [target] if isinstance(target.ctx, ast.Store) else [b.node for b in module.bindings(name, target)]
            reads = [(module, read) for source in sources for read in readers(module, name, source)]
        else:
            reads = [(module, read) for read in reads_of(module, name) if isinstance(read, ast.Attribute)]
        if isinstance(target, ast.Attribute) or module.function(target) is None:
            reads += imported_by_name(module, name)
        for owner, read in reads:
            yield step._replace(module=owner, node=read, is_borrowed=step.is_borrowed and isinstance(target, ast.Name))

    def _returned(self, step: _Step, function: Function) -> Iterator[_Step]:
        references = list(references_to(step.module, function))
        if not step.is_whole:
            yield from (step._replace(module=owner, node=read) for owner, read in references)
            return
        route = step.route
        if any(way.function is function for way in route.exits) or len(route.exits) >= _MOST_EXITS:
            route.reached.add(Purpose.UNKNOWN)
            return
        # `train_and_test_data` returns both kinds, and counts as evaluation.
        route.words |= words_in(function.name)
        route.is_lost |= not references
        for owner, read in references:
            forked = self._fork(step, Exit(function, owner, read))
            yield forked._replace(module=owner, node=read)


def _slot_in(outer: ast.expr, node: ast.AST) -> int | None:
    items = outer.elts if isinstance(outer, ast.Tuple) else []
    is_plain = not any(isinstance(item, ast.Starred) for item in items)
    return next((index for index, item in enumerate(items) if item is node and is_plain), None)


def _is_fed(module: Module, node: ast.AST) -> bool:
    """Whether a tensor is the key of a feed. A model's placeholders lie on the trail too, and do not count."""
    outer = module.parent(node)
    if not isinstance(node, ast.expr) or outer is None:
        return False
    around = module.parent(outer)
    if isinstance(outer, ast.Dict):
        pairs = zip(outer.keys, outer.values, strict=True)
        is_key = any(key is node and not isinstance(value, ast.Constant) for key, value in pairs)
    elif isinstance(outer, ast.Subscript):
        is_stored = isinstance(around, ast.Assign) and isinstance(outer.ctx, ast.Store)
        is_key = is_stored and outer.slice is node
    elif isinstance(outer, ast.Call) and outer.args[:1] == [node]:
        is_in_dict = isinstance(around, ast.Call) and last_name(around.func) in ("dict", "update")
        is_zipped = is_in_dict and last_name(outer.func) == "zip"
        is_key = is_zipped or (module.resolve(outer.func) or "").endswith("backend.function")
    else:
        is_key = isinstance(outer, ast.DictComp) and outer.key is node
    return is_key and not any(name.endswith(_PLACEHOLDERS) for name in module.names(node))


def _starts(module: Module, run: ast.Call) -> list[ast.AST]:
    """A `run` in a function that is called from several places counts once for each."""
    if any(isinstance(outer, ast.ExceptHandler) for outer in module.ancestors(run)):
        return []  # it only begins the next epoch
    function = module.function(run)
    references = [read for _, read in references_to(module, function)] if function else []
    return [run, *references[1:]]


def _regroups(call: ast.Call) -> bool:
    applied = call.args[0].func if call.args and isinstance(call.args[0], ast.Call) else call.func
    return last_name(applied if last_name(call.func) == "apply" else call.func) in _REGROUPERS


def _purpose_of(step: _Step, call: ast.Call) -> Purpose | None:
    """What a call does with an argument, if its name tells."""
    module, name = step.module, last_name(call.func)
    outer = module.parent(step.node)
    keyword = words_in(outer.arg or "") if isinstance(outer, ast.keyword) else set()
    if step.is_whole and keyword & EVALUATION_WORDS:
        return Purpose.EVALUATION
    if step.is_whole and name in _EVALUATORS:
        return Purpose.EVALUATION
    if any(isinstance(value.node, FUNCTIONS) for value in module.values(call.func)):
        return None
    if name in _TRAINERS:
        # Keras takes its validation data in the eighth place.
        return Purpose.EVALUATION if step.node in call.args[2:] else Purpose.TRAINING
    if name in _OPTIMIZERS or (name == "Experiment" and "train" in keyword):
        return Purpose.TRAINING
    fetches = argument(call, "fetches", 0) if name == "run" else None
    if fetches and fetches is not step.node and any(_is_train_op(module, node) for node in ast.walk(fetches)):
        return Purpose.TRAINING
    return None


def _is_train_op(module: Module, node: ast.AST) -> bool:
    names = module.names(node) if isinstance(node, ast.Name | ast.Attribute) else ()
    return any(name.endswith((".minimize()", ".apply_gradients()")) for name in names)
