"""Recognises the tanh form of GELU, by multiplying an expression out into a polynomial in x and one tanh."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.rule_api import Module
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import last_name

# The coefficient of each term, by the term's power of x and its power of the tanh.
_Polynomial = dict[tuple[int, int], float]
_CONSTANT = (0, 0)
_X = (1, 0)
_X_CUBED = (3, 0)
_TANH = (0, 1)
_X_TIMES_TANH = (1, 1)

_SCALE = math.sqrt(2 / math.pi)
_INSIDE_TANH: _Polynomial = {_X: _SCALE, _X_CUBED: _SCALE * 0.044715}
_GELU: _Polynomial = {_X: 0.5, _X_TIMES_TANH: 0.5}
# No piece of the formula has a higher power, so a product that has one is not GELU.
_HIGHEST_POWER = 4

_TENSOR_LIBRARIES = ("tensorflow.", "keras.backend.")
_LIBRARIES = (*_TENSOR_LIBRARIES, "numpy.", "math.", "builtins.")
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "pow"}
_CONVERSIONS = ("constant", "convert_to_tensor", "float")


class Gelu(NamedTuple):
    node: ast.expr
    variable: str
    parts: list[ast.Name]  # the local variables that hold pieces of the formula


class _Formula(NamedTuple):
    polynomial: _Polynomial
    variable: ast.Name | None = None  # one place where x is read; None for a constant


def tanh_gelus(module: Module) -> Iterator[Gelu]:
    """Yields each outermost expression that equals `0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))`."""
    functions = {module.function(call) for call in module.calls_named("tanh")}
    if not functions:
        return
    algebra = _Algebra(module)
    found: set[ast.AST] = set()
    products: list[ast.expr] = [*module.nodes(ast.BinOp), *module.calls_named("multiply")]
    for node in products:
        formula = algebra.formula(node) if module.function(node) in functions else None
        if not (formula and formula.variable and _is_close(formula.polynomial, _GELU)):
            continue
        if _means_the_same_at(module, formula.variable, node) and found.isdisjoint(module.ancestors(node)):
            found.add(node)
            yield Gelu(node, formula.variable.id, algebra.parts(node))


def _means_the_same_at(module: Module, name: ast.Name, node: ast.AST) -> bool:
    return module.bindings(name.id, name) == module.bindings(name.id, node)


class _Algebra:
    """Multiplies out the expressions of one file, each of them once."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._formulas: dict[ast.expr, _Formula | None] = {}

    def formula(self, node: ast.expr) -> _Formula | None:
        """Returns None for an expression that cannot be a piece of GELU."""
        # A long sum, or a long chain of variables, is too deep for recursion.
        pending = [node]
        while pending:
            missing = [operand for operand in self._operands(pending[-1]) if operand not in self._formulas]
            if missing:
                pending += missing
            else:
                ready = pending.pop()
                self._formulas[ready] = self._combine(ready)
        return self._formulas[node]

    def parts(self, node: ast.expr) -> list[ast.Name]:
        """Returns the local variables through which a formula is put together, such as `cdf` in `x * cdf`."""
        module = self._module
        parts = []
        pending, seen = [node], {node}
        while pending:
            current = pending.pop()
            if isinstance(current, ast.Name):
                assignment = self._assignment(current)
                if assignment is None or not _is_piece(self._formulas[assignment.value]):
                    continue
                target, function = assignment.targets[0], module.function(current)
                is_local = function is not None and module.function(assignment) is function
                if is_local and len(assignment.targets) == 1 and isinstance(target, ast.Name):
                    parts.append(target)
            unseen = [operand for operand in self._operands(current) if operand not in seen]
            seen.update(unseen)
            pending += unseen
        return list(dict.fromkeys(parts))

    def _assignment(self, name: ast.Name) -> ast.Assign | None:
        """Returns the one assignment that is sure to give a name its value."""
        module = self._module
        bindings = module.bindings(name.id, name)
        if len(bindings) != 1 or not isinstance(bindings[0].node, ast.Name):
            return None
        target = bindings[0].node
        statement = module.parent(target)
        if isinstance(statement, ast.Assign) and end_of(statement) <= start_of(name):
            return statement if always_precedes(module, target, name) else None
        return None

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.Name) and (assignment := self._assignment(node)):
            return [assignment.value]
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return [node.left, node.right]
        if isinstance(node, ast.Call) and not node.keywords and len(node.args) in (1, 2):
            return node.args
        return []

    def _combine(self, node: ast.expr) -> _Formula | None:
        """Returns the formula of a node whose operands are known."""
        operands = [self._formulas[operand] for operand in self._operands(node)]
        if isinstance(node, ast.Name | ast.Attribute) and self._module.resolve(node) in ("math.pi", "numpy.pi"):
            return _Formula({_CONSTANT: math.pi})
        if isinstance(node, ast.Name):
            return operands[0] if operands and _is_piece(operands[0]) else _Formula({_X: 1.0}, node)
        known = [operand for operand in operands if operand]
        variables = [operand.variable for operand in known if operand.variable]
        if len(known) < len(operands) or not self._are_one_variable(variables):
            return None
        try:
            polynomial = self._polynomial(node, [operand.polynomial for operand in known])
        except ArithmeticError:
            return None
        if polynomial is None:
            return None
        return _Formula(polynomial, variables[0] if variables else None)

    def _are_one_variable(self, names: list[ast.Name]) -> bool:
        return all(name.id == names[0].id and _means_the_same_at(self._module, names[0], name) for name in names)

    def _polynomial(self, node: ast.expr, operands: list[_Polynomial]) -> _Polynomial | None:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float) and not isinstance(node.value, bool):
            return {_CONSTANT: float(node.value)}
        if isinstance(node, ast.BinOp) and operands:
            return _apply(_OPERATORS[type(node.op)], *operands)
        if isinstance(node, ast.Call) and operands:
            return self._called(node, operands)
        return None

    def _called(self, call: ast.Call, operands: list[_Polynomial]) -> _Polynomial | None:
        library_name, name = self._module.resolve(call.func) or "", last_name(call.func) or ""
        if not library_name.startswith(_LIBRARIES):
            return None
        if len(operands) == 2:
            return _apply(name, *operands)
        operand = operands[0]
        if name == "tanh" and library_name.startswith(_TENSOR_LIBRARIES) and _is_close(operand, _INSIDE_TANH):
            return {_TANH: 1.0}
        if name == "sqrt":
            return _power(operand, 0.5)
        if name == "square":
            return _power(operand, 2)
        return operand if name in _CONVERSIONS else None


def _is_piece(formula: _Formula | None) -> bool:
    """Whether a variable with this value holds a constant or a piece of GELU. Any other variable is taken for x."""
    if formula is None:
        return False
    terms = set(formula.polynomial)
    return terms == {_CONSTANT} or not terms <= {_CONSTANT, _X}


def _is_close(first: _Polynomial, second: _Polynomial) -> bool:
    return all(math.isclose(first.get(term, 0), second.get(term, 0), rel_tol=1e-5) for term in {*first, *second})


def _apply(operation: str, left: _Polynomial, right: _Polynomial) -> _Polynomial | None:
    if operation in ("add", "subtract"):
        sign = 1 if operation == "add" else -1
        return {term: left.get(term, 0) + sign * right.get(term, 0) for term in {*left, *right}}
    if operation == "multiply":
        return _product(left, right)
    if set(right) != {_CONSTANT}:
        return None
    if operation == "divide":
        return _product(left, {_CONSTANT: 1 / right[_CONSTANT]})
    if operation in ("pow", "power"):
        return _power(left, right[_CONSTANT])
    return None


def _power(base: _Polynomial, exponent: float) -> _Polynomial | None:
    if set(base) == {_CONSTANT} and base[_CONSTANT] > 0:
        return {_CONSTANT: math.pow(base[_CONSTANT], exponent)}
    square = _product(base, base)
    if exponent == 2:
        return square
    if exponent == 3 and square:
        return _product(square, base)
    return None


def _product(left: _Polynomial, right: _Polynomial) -> _Polynomial | None:
    product: _Polynomial = {}
    for (left_x, left_tanh), left_coefficient in left.items():
        for (right_x, right_tanh), right_coefficient in right.items():
            term = (left_x + right_x, left_tanh + right_tanh)
            if max(term) > _HIGHEST_POWER:
                return None
            product[term] = product.get(term, 0) + left_coefficient * right_coefficient
    return product
