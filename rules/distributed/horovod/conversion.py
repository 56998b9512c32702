"""All the edits that take Horovod out of one file, as one fix."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.edits import Unfixable
from npumigrate.frameworks.horovod import (
    KERAS,
    TF_KERAS,
    HorovodUse,
    bound_name,
    bound_target,
    horovod_imports,
    is_exported,
    own_uses,
    passed_uses,
    split,
)
from npumigrate.rule_api import Fix, Module
from npumigrate.semantics.signatures import last_name

from .._hccl_helpers import Helpers
from .api import IDLE_STATEMENTS, VOCABULARY, Unconvertible, members_of
from .calls import call_of, convert, dropped_arguments
from .handle import check_passed_use, handle_class


def conversion(module: Module, job: list[Module]) -> Fix:
    """Raises `Unconvertible`, whose `module` is set where it lies in another file of the job."""
    fix = _Conversion(module, job).finish()
    try:
        fix.edits()
    except Unfixable as error:
        raise Unconvertible(horovod_imports(module)[0], f"Horovod cannot be replaced here, because {error}") from None
    return fix


class _Conversion:
    def __init__(self, module: Module, job: list[Module]) -> None:
        self._module, self._job = module, job
        self._imports = horovod_imports(module)
        self._fix = Fix(module)
        flavours = {split(module.import_target(alias))[0] for alias in self._imports}
        if {KERAS, TF_KERAS} <= flavours:
            raise Unconvertible(self._imports[0], "This file imports Horovod for both standalone Keras and tf.keras")
        self._helpers = Helpers(module, self._fix, KERAS in flavours)
        self._gone: set[ast.AST] = set()
        self._has_handle = False

    def finish(self) -> Fix:
        module = self._module
        uses = own_uses(module).direct
        for use in uses:
            self._gone.update(dropped_arguments(module, use))
        for use in uses:
            if not self._is_gone(use.node):
                self._remove_if_idle(use)
        for use in uses:
            if not self._is_gone(use.node):
                convert(module, use, self._fix, self._helpers)
        self._replace_imports()
        self._helpers.write()
        return self._fix

    def _is_gone(self, node: ast.AST) -> bool:
        return node in self._gone or not self._gone.isdisjoint(self._module.ancestors(node))

    def _remove(self, statement: ast.stmt) -> None:
        """Also the `if` around it, where that has nothing else to do."""
        outer = self._module.parent(statement)
        is_idle = isinstance(outer, ast.If) and outer.body == [statement] and not outer.orelse
        if isinstance(outer, ast.If) and is_idle and self._is_plain_test(outer):
            statement = outer
        self._gone.add(statement)
        self._fix.remove(statement)

    def _is_plain_test(self, branch: ast.If) -> bool:
        has_effects = any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(branch.test))
        code = self._module.source.code(branch)
        return not has_effects and code.startswith("if") and "#" not in code

    def _remove_if_idle(self, use: HorovodUse) -> None:
        module = self._module
        statement, call = module.statement(use.node), call_of(module, use)
        if use.member in IDLE_STATEMENTS and isinstance(statement, ast.Expr) and statement.value is call:
            self._remove(statement)
        elif use.member.startswith("Compression."):
            self._drop_compression(use.node, statement)
        elif use.member in ("local_rank", "rank"):
            self._drop_pinning(use.node, statement)

    def _drop_compression(self, node: ast.expr, statement: ast.stmt) -> None:
        module = self._module
        choice = module.parent(node)
        if isinstance(choice, ast.IfExp) and {last_name(choice.body), last_name(choice.orelse)} == {"none", "fp16"}:
            node = choice
        if (
            isinstance(statement, ast.Assign)
            and statement.value is node
            and all(map(self._is_unread, statement.targets))
        ):
            self._remove(statement)
        elif node is choice:
            self._gone.add(node)
            self._fix.replace(node, "None")

    def _is_unread(self, target: ast.expr) -> bool:
        module = self._module
        if not isinstance(target, ast.Name) or not (module.function(target) or len(self._job) == 1):
            return False
        reads = (node for node in module.nodes(ast.Name) if node.id == target.id and type(node.ctx) is not ast.Store)
        return all(map(self._is_gone, reads))

    def _drop_pinning(self, node: ast.expr, statement: ast.stmt) -> None:
        """ASCEND_DEVICE_ID chooses a process's device."""
        module = self._module
        is_store = isinstance(statement, ast.Assign) and list(map(last_name, statement.targets)) == [
            "visible_device_list"
        ]
        call = statement.value if isinstance(statement, ast.Expr) else None
        if is_store or (isinstance(call, ast.Call) and last_name(call.func) == "set_visible_devices"):
            self._remove(statement)
            return
        for outer in module.ancestors(node):
            owner = module.parent(outer) if isinstance(outer, ast.keyword) else None
            if isinstance(outer, ast.keyword) and outer.arg == "visible_device_list" and isinstance(owner, ast.Call):
                self._gone.add(outer.value)
                self._fix.remove_argument(owner, outer.value)

    def _replace_imports(self) -> None:
        module = self._module
        for statement in dict.fromkeys(map(module.statement, self._imports)):
            names: list[ast.alias] = getattr(statement, "names", [])
            ours = [alias for alias in names if alias in self._imports]
            lines = [line for alias in ours for line in self._rebinding(alias)]
            if len(ours) < len(names):
                kept = ", ".join(module.source.code(alias) for alias in names if alias not in ours)
                self._fix.replace(statement, "; ".join([f"import {kept}", *lines]))
            elif lines:
                self._rebind(self._with_its_guard(statement), lines)
            else:
                self._remove(self._with_its_guard(statement))

    def _with_its_guard(self, statement: ast.stmt) -> ast.stmt:
        """The whole `try` that holds only this import, whose handlers can no longer run."""
        outer = self._module.parent(statement)
        if not isinstance(outer, ast.Try) or outer.body != [statement] or outer.orelse or outer.finalbody:
            return statement
        own = {bound_name(alias) for alias in self._imports}
        inner = [node for handler in outer.handlers for node in ast.walk(handler)]
        binds = any(isinstance(node, ast.alias | ast.ClassDef | ast.FunctionDef) for node in inner) or any(
            isinstance(node, ast.Name) and type(node.ctx) is ast.Store and node.id not in own for node in inner
        )
        return statement if binds else outer

    def _rebind(self, statement: ast.stmt, lines: list[str]) -> None:
        """An import at the top gives way to lines below the class that they name."""
        module = self._module
        if module.function(statement) or not (self._has_handle and self._helpers.come_after(statement)):
            self._fix.replace(statement, "; ".join(lines))
        elif module.parent(statement) is module.tree:
            self._helpers.follow_with(lines)
            self._remove(statement)
        else:
            raise Unconvertible(statement, "Horovod is handed on, and is imported on a condition before TensorFlow is")

    def _rebinding(self, alias: ast.alias) -> Iterator[str]:
        """Nothing, unless the name is still needed once the file's own uses are converted."""
        module = self._module
        if alias.name == "*":
            raise Unconvertible(alias, "A star import hides which names are Horovod's")
        needed = [node for node in own_uses(module).indirect.get(alias, ()) if not self._is_gone(node)]
        exported = is_exported(module, alias, self._job)
        if not needed and not exported:
            return
        flavour, member = split(bound_target(module, alias))
        if flavour is None or (member and member not in {*VOCABULARY, *members_of(flavour)}):
            raise Unconvertible(alias, f"{module.import_target(alias)} is handed on, and has no HCCL counterpart")
        if not exported and all(_is_test(module, node) for node in needed):
            yield f"{bound_name(alias)} = True"
            return
        self._define_handle(flavour)
        for node in needed:
            if module.function(node) is None:
                self._helpers.spell("$Hccl", node)
        yield f"{bound_name(alias)} = {self._helpers.spell('$Hccl', alias)}" + f".{member}" * bool(member)

    def _define_handle(self, flavour: str) -> None:
        module = self._module
        used: set[str] = set()
        for alias in self._imports:
            own_flavour, member = split(bound_target(module, alias))
            if own_flavour != flavour and alias in own_uses(module).indirect:
                raise Unconvertible(alias, "This file hands on Horovod for two frameworks")
            if member and own_flavour == flavour:
                used.update(name for name in members_of(flavour) if member in (name, name.partition(".")[0]))
        for other in self._job:
            for use in passed_uses(other, module, VOCABULARY):
                try:
                    check_passed_use(other, use, flavour)
                except Unconvertible as obstacle:
                    obstacle.module = other
                    raise
                used.add(use.member)
        self._helpers.define("Hccl", handle_class(flavour, used))
        self._has_handle = True


def _is_test(module: Module, node: ast.expr) -> bool:
    """`if hvd` and `hvd is None`, which only ask whether Horovod is there."""
    outer = module.parent(node)
    while isinstance(outer, ast.BoolOp):
        node, outer = outer, module.parent(outer)
    return isinstance(outer, ast.Compare | ast.UnaryOp) or getattr(outer, "test", None) is node
