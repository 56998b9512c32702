"""Special methods and attributes of classes that Python 3 no longer looks at."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module

from .evidence import has_python2_habits

_RENAMED = {
    "next": "__next__",
    "__nonzero__": "__bool__",
    "__div__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    "__idiv__": "__itruediv__",
}
_IGNORED = {
    "__cmp__": "Define __eq__ and __lt__.",
    "__getslice__": "Handle slices in __getitem__.",
    "__metaclass__": "Decorate the class with six.add_metaclass.",
}


def check(module: Module) -> Iterator[Finding]:
    for cls in module.nodes(ast.ClassDef):
        members = module.index.scope_inside(cls).bindings
        for old, new in _RENAMED.items():
            if old not in members or new in members or (old == "next" and "__iter__" not in members):
                continue
            method = members[old][-1].node
            if isinstance(method, ast.FunctionDef) and has_python2_habits(module):
                fix = Fix(module).insert_after(method, ["", f"{new} = {old}"])
                yield Finding(method, f"Python 3 calls {new} in place of {old}. The class now has both.", fix)
        for old, remedy in _IGNORED.items():
            if old in members and has_python2_habits(module):
                yield Finding(members[old][0].node, f"Python 3 ignores {old}. {remedy}", advice=True)
