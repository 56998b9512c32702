"""Recognises the tanh form of GELU, by multiplying an expression out into a polynomial in x and one tanh."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.rule_api import Module
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.signatures import last_name

# The coefficient of each term, by its powers of x and of the tanh.
_Polynomial = dict[tuple[int, int], float]

_SCALE = math.sqrt(2 / math.pi)
_INSIDE: _Polynomial = {(1, 0): _SCALE, (3, 0): _SCALE * 0.044715}
_GELU: _Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
_TENSOR_LIBRARIES = ("tensorflow.", "keras.backend.")
_LIBRARIES = (*_TENSOR_LIBRARIES, "numpy.", "math.", "builtins.")
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "pow"}
_SAME_VALUE = ("constant", "convert_to_tensor", "float")
_MOST_NODES = 150
_HIGHEST_POWER = 4


class Gelu(NamedTuple):
    node: ast.expr
    variable: str
    parts: list[ast.Name]  # the local variables that hold pieces of the formula


class _NotGelu(Exception):
    pass


def tanh_gelus(module: Module) -> Iterator[Gelu]:
    scopes = {module.function(call) for call in module.calls_named("tanh")} if "tanh" in module.source.text else ()
    found: set[ast.AST] = set()
    products = [*module.nodes(ast.BinOp), *module.calls_named("multiply")] if scopes else []
    for node in products:
        if module.function(node) in scopes and found.isdisjoint(module.ancestors(node)):
            expansion = _Expansion(module)
            try:
                is_gelu = _is_close(expansion.of(node), _GELU)
            except (_NotGelu, ArithmeticError):
                continue
            if is_gelu and expansion.variable and expansion.holds_at(node):
                found.add(node)
                yield Gelu(node, expansion.variable.id, expansion.parts)


def _is_close(first: _Polynomial, second: _Polynomial) -> bool:
    return all(math.isclose(first.get(key, 0), second.get(key, 0), rel_tol=1e-5) for key in {*first, *second})


class _Expansion:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._budget = _MOST_NODES
        self.variable: ast.Name | None = None
        self.parts: list[ast.Name] = []

    def holds_at(self, node: ast.AST) -> bool:
        """Whether the variable's name means the same at another node."""
        bindings, name = self._module.bindings, self.variable
        return name is not None and bindings(name.id, name) == bindings(name.id, node)

    def of(self, node: ast.expr) -> _Polynomial:
        self._budget -= 1
        if self._budget < 0:
            raise _NotGelu
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            return {(0, 0): float(node.value)}  # type: ignore[arg-type]
        if isinstance(node, ast.Name | ast.Attribute) and self._module.resolve(node) in ("math.pi", "numpy.pi"):
            return {(0, 0): math.pi}
        if isinstance(node, ast.Name):
            return self._named(node)
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return _apply(_OPERATORS[type(node.op)], self.of(node.left), self.of(node.right))
        if isinstance(node, ast.Call) and not node.keywords and len(node.args) in (1, 2):
            return self._called(node)
        raise _NotGelu

    def _named(self, name: ast.Name) -> _Polynomial:
        module = self._module
        bindings = module.bindings(name.id, name)
        target = bindings[0].node if len(bindings) == 1 else None
        statement = module.parent(target) if isinstance(target, ast.Name) else None
        if isinstance(target, ast.Name) and isinstance(statement, ast.Assign) and always_precedes(module, target, name):
            state = self.variable, list(self.parts)
            try:
                value = self.of(statement.value)
            except _NotGelu:
                value = {}
            # Anything but a constant or a piece of the formula is x itself.
            if set(value) == {(0, 0)} or any(power > 1 or tanh for power, tanh in value):
                is_local = module.function(target) is module.function(name) is not None
                self.parts += [target] * (is_local and len(statement.targets) == 1 and target not in self.parts)
                return value
            self.variable, self.parts = state
        if self.variable and (self.variable.id != name.id or not self.holds_at(name)):
            raise _NotGelu
        self.variable = name
        return {(1, 0): 1.0}

    def _called(self, call: ast.Call) -> _Polynomial:
        home, name = self._module.resolve(call.func) or "", last_name(call.func) or ""
        if not home.startswith(_LIBRARIES):
            raise _NotGelu
        first, *rest = (self.of(item) for item in call.args)
        if rest:
            return _apply("pow" if name == "power" else name, first, rest[0])
        if name == "tanh" and home.startswith(_TENSOR_LIBRARIES) and _is_close(first, _INSIDE):
            return {(0, 1): 1.0}
        if name in ("sqrt", "square"):
            return _apply("pow", first, {(0, 0): 0.5 if name == "sqrt" else 2.0})
        if name in _SAME_VALUE:
            return first
        raise _NotGelu


def _apply(operation: str, left: _Polynomial, right: _Polynomial) -> _Polynomial:
    if operation in ("add", "subtract"):
        sign = 1 if operation == "add" else -1
        return {key: left.get(key, 0) + sign * right.get(key, 0) for key in {*left, *right}}
    if operation == "multiply":
        return _product(left, right)
    if operation not in ("divide", "pow") or set(right) != {(0, 0)}:
        raise _NotGelu
    number = right[0, 0]
    if operation == "divide":
        return _product(left, {(0, 0): 1 / number})
    if set(left) == {(0, 0)} and left[0, 0] > 0:
        return {(0, 0): math.pow(left[0, 0], number)}
    if number not in (2, 3):
        raise _NotGelu
    return _product(_product(left, left), left) if number == 3 else _product(left, left)


def _product(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    product: _Polynomial = {}
    for (power, tanh), first in left.items():
        for (other_power, other_tanh), second in right.items():
            key = power + other_power, tanh + other_tanh
            if max(key) > _HIGHEST_POWER:
                raise _NotGelu
            product[key] = product.get(key, 0) + first * second
    return product
