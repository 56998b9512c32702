"""When an expression needs brackets, decided on libcst nodes."""

from __future__ import annotations

from enum import IntEnum, auto

import libcst as cst


class Precedence(IntEnum):
    """How tightly an expression binds, loosest first."""

    ALWAYS_BRACKETED = auto()  # `a, b`, `yield a` and `a := b`
    LAMBDA = auto()
    CONDITIONAL = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    POWER = auto()
    AWAIT = auto()
    ATOM = auto()


_OPERATORS_AND_NODES: dict[Precedence, tuple[type[cst.CSTNode], ...]] = {
    Precedence.ALWAYS_BRACKETED: (cst.Tuple, cst.Yield, cst.NamedExpr),
    Precedence.LAMBDA: (cst.Lambda,),
    Precedence.CONDITIONAL: (cst.IfExp,),
    Precedence.OR: (cst.Or,),
    Precedence.AND: (cst.And,),
    Precedence.NOT: (cst.Not,),
    Precedence.COMPARISON: (cst.Comparison,),
    Precedence.BIT_OR: (cst.BitOr,),
    Precedence.BIT_XOR: (cst.BitXor,),
    Precedence.BIT_AND: (cst.BitAnd,),
    Precedence.SHIFT: (cst.LeftShift, cst.RightShift),
    Precedence.SUM: (cst.Add, cst.Subtract),
    Precedence.PRODUCT: (cst.Multiply, cst.Divide, cst.FloorDivide, cst.Modulo, cst.MatrixMultiply),
    Precedence.SIGN: (cst.Plus, cst.Minus, cst.BitInvert),
    Precedence.POWER: (cst.Power,),
    Precedence.AWAIT: (cst.Await,),
}
_PRECEDENCE = {kind: precedence for precedence, kinds in _OPERATORS_AND_NODES.items() for kind in kinds}
_OPERATIONS = (cst.BinaryOperation, cst.BooleanOperation, cst.UnaryOperation)


def precedence_of(node: cst.BaseExpression) -> Precedence:
    if node.lpar:
        return Precedence.ATOM
    kind = node.operator if isinstance(node, _OPERATIONS) else node
    return _PRECEDENCE.get(type(kind), Precedence.ATOM)


def least_precedence(parent: cst.CSTNode, child: cst.CSTNode) -> int:
    """The loosest expression that can stand in a child's place without brackets."""
    if isinstance(parent, cst.BinaryOperation) and isinstance(parent.operator, cst.Power):
        return Precedence.AWAIT if child is parent.left else Precedence.SIGN
    if isinstance(parent, cst.BinaryOperation | cst.BooleanOperation):
        own = _PRECEDENCE[type(parent.operator)]
        return own if child is parent.left else own + 1
    if isinstance(parent, cst.UnaryOperation):
        return _PRECEDENCE[type(parent.operator)]
    if isinstance(parent, cst.Comparison | cst.ComparisonTarget | cst.StarredElement | cst.StarredDictElement):
        return Precedence.BIT_OR
    if isinstance(parent, cst.IfExp):
        return Precedence.LAMBDA if child is parent.orelse else Precedence.OR
    if isinstance(parent, cst.CompFor | cst.CompIf):
        return Precedence.OR
    # Arguments and indexes have parents of their own, so the child is the `a` of `a.b`, `a[b]`, `a(b)` or `await a`.
    if isinstance(parent, cst.Attribute | cst.Subscript | cst.Call | cst.Await):
        return Precedence.ATOM
    return Precedence.LAMBDA


def bracketed(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
