"""All the edits that take Horovod out of one file, as one fix."""

from __future__ import annotations

import ast

from npumigrate.frameworks.horovod import (
    KERAS,
    TF_KERAS,
    HorovodUse,
    bound_name,
    bound_target,
    horovod_imports,
    is_exported,
    own_uses,
    split,
)
from npumigrate.rule_api import Fix, Module, Obstacle
from npumigrate.semantics.signatures import last_name
from npumigrate.source.lexer import tokens

from .api import IDLE_STATEMENTS, KNOWN_ATTRIBUTES, Speller, members_of
from .calls import convert, dropped_arguments
from .handle import handle_class


def conversion(module: Module, job: list[Module]) -> Fix:
    """Raises `Obstacle`, which may lie in another file of the job."""
    return _Conversion(module, job).finish()


class _Conversion:
    def __init__(self, module: Module, job: list[Module]) -> None:
        self._module = module
        self._job = job
        self._imports = horovod_imports(module)
        self._fix = Fix(module)
        flavours = {split(module.import_target(alias)).flavour for alias in self._imports}
        if {KERAS, TF_KERAS} <= flavours:
            raise Obstacle(self._imports[0], "This file imports Horovod for both standalone Keras and tf.keras")
        self._speller = Speller(self._fix, uses_standalone_keras=KERAS in flavours)
        # What the fix takes out. The uses inside it need no conversion.
        self._removed: set[ast.AST] = set()
        self._has_handle = False

    def finish(self) -> Fix:
        module = self._module
        uses = own_uses(module).direct
        for use in uses:
            self._removed.update(dropped_arguments(module, use))
        for use in uses:
            if not self._is_removed(use.node):
                self._remove_if_unneeded(use)
        for use in uses:
            if not self._is_removed(use.node):
                convert(module, use, self._speller)
        for statement in dict.fromkeys(map(module.statement, self._imports)):
            self._replace_import(statement)
        return self._fix

    # Code that HCCL does not need

    def _is_removed(self, node: ast.AST) -> bool:
        return node in self._removed or not self._removed.isdisjoint(self._module.ancestors(node))

    def _remove(self, statement: ast.stmt) -> None:
        """Removes a statement, and the `if` around it where that has nothing else to do."""
        outer = self._module.parent(statement)
        if isinstance(outer, ast.If) and outer.body == [statement] and _can_go_with_its_body(self._module, outer):
            statement = outer
        self._removed.add(statement)
        self._fix.remove(statement)

    def _remove_if_unneeded(self, use: HorovodUse) -> None:
        module = self._module
        statement, call = module.statement(use.node), module.call_of(use.node)
        if use.member in IDLE_STATEMENTS and isinstance(statement, ast.Expr) and statement.value is call:
            self._remove(statement)
        elif use.member.startswith("Compression."):
            self._remove_compression(use.node, statement)
        elif use.member in ("local_rank", "rank"):
            self._remove_gpu_choice(use.node, statement)

    def _remove_compression(self, node: ast.expr, statement: ast.stmt) -> None:
        """Recognises `compression = hvd.Compression.fp16 if flag else hvd.Compression.none`."""
        outer = self._module.parent(node)
        if isinstance(outer, ast.IfExp) and {last_name(outer.body), last_name(outer.orelse)} == {"none", "fp16"}:
            node = outer
        targets = statement.targets if isinstance(statement, ast.Assign) and statement.value is node else []
        if targets and all(map(self._is_unread, targets)):
            self._remove(statement)
        elif node is outer:
            self._removed.add(node)
            self._fix.replace(node, "None")

    def _is_unread(self, target: ast.expr) -> bool:
        """Whether no code that stays can read a variable."""
        module = self._module
        may_be_read_elsewhere = module.function(target) is None and len(self._job) > 1
        if not isinstance(target, ast.Name) or may_be_read_elsewhere:
            return False
        reads = (node for node in module.nodes(ast.Name) if node.id == target.id and type(node.ctx) is not ast.Store)
        return all(map(self._is_removed, reads))

    def _remove_gpu_choice(self, rank: ast.expr, statement: ast.stmt) -> None:
        """Removes code that picks a GPU by rank, since ASCEND_DEVICE_ID picks the NPU."""
        module = self._module
        if _sets_visible_devices(statement):
            self._remove(statement)
            return
        for outer in module.ancestors(rank):
            if isinstance(outer, ast.keyword) and outer.arg == "visible_device_list":
                call = module.parent(outer)
                assert isinstance(call, ast.Call)
                self._removed.add(outer.value)
                self._fix.remove_argument(call, outer.value)

    # Imports

    def _replace_import(self, statement: ast.stmt) -> None:
        names: list[ast.alias] = getattr(statement, "names", [])
        rebindings = [self._rebinding(alias) for alias in names if alias in self._imports]
        lines = [line for line in rebindings if line]
        others = [ast.unparse(alias) for alias in names if alias not in self._imports]
        if others:
            self._fix.replace_statements([statement], ["; ".join([f"import {', '.join(others)}", *lines])])
        elif lines:
            self._rebind(self._with_its_try(statement), lines)
        else:
            self._remove(self._with_its_try(statement))

    def _with_its_try(self, statement: ast.stmt) -> ast.stmt:
        """Returns the whole `try` that holds only this import, if nothing needs its handlers. Else the import."""
        outer = self._module.parent(statement)
        if not isinstance(outer, ast.Try) or outer.body != [statement] or outer.orelse or outer.finalbody:
            return statement
        horovod_names = {bound_name(alias) for alias in self._imports}
        for node in (inner for handler in outer.handlers for inner in ast.walk(handler)):
            if isinstance(node, ast.alias | ast.ClassDef | ast.FunctionDef):
                return statement
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id not in horovod_names:
                return statement
        return outer

    def _rebind(self, statement: ast.stmt, lines: list[str]) -> None:
        """Replaces an import with lines such as `hvd = Hccl`, which must come after that class."""
        module = self._module
        is_too_early = self._has_handle and self._fix.runs_before_definitions(statement)
        if module.function(statement) or not is_too_early:
            self._fix.replace_statements([statement], ["; ".join(lines)])
        elif module.parent(statement) is module.tree:
            self._fix.insert_after_definitions(lines)
            self._remove(statement)
        else:
            raise Obstacle(statement, "Horovod is passed as a value, and is imported on a condition before TensorFlow")

    def _rebinding(self, alias: ast.alias) -> str | None:
        """Returns a line that binds an import's name, if that is still needed once the direct uses are converted."""
        module = self._module
        if alias.name == "*":
            raise Obstacle(alias, "A star import hides which names are Horovod's")
        uses = [node for node in own_uses(module).indirect.get(alias, ()) if not self._is_removed(node)]
        exported = is_exported(module, alias, self._job)
        if not uses and not exported:
            return None
        flavour, member = split(bound_target(module, alias))
        if flavour is None or (member and member not in {*KNOWN_ATTRIBUTES, *members_of(flavour)}):
            raise Obstacle(alias, f"{module.import_target(alias)} is passed as a value, and has no HCCL counterpart")
        if not exported and all(_is_test(module, node) for node in uses):
            return f"{bound_name(alias)} = True"
        handle = handle_class(module, flavour, self._job)
        self._has_handle = True
        # The class must also be defined before each top-level use.
        for node in uses:
            if module.function(node) is None:
                self._speller.spell(handle, node)
        name = self._speller.spell(handle, alias)
        return f"{bound_name(alias)} = {name}.{member}" if member else f"{bound_name(alias)} = {name}"


def _can_go_with_its_body(module: Module, branch: ast.If) -> bool:
    """Whether an `if` has no other branch, no effects in its test, and no comment that would be lost."""
    if branch.orelse or any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(branch.test)):
        return False
    written = list(tokens(module.source.code(branch)))
    return written[0].text != "elif" and all(token.kind != "comment" for token in written)


def _sets_visible_devices(statement: ast.stmt) -> bool:
    """Recognises `config.gpu_options.visible_device_list = ...` and `tf.config.set_visible_devices(...)`."""
    if isinstance(statement, ast.Assign):
        return [last_name(target) for target in statement.targets] == ["visible_device_list"]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return last_name(statement.value.func) == "set_visible_devices"
    return False


def _is_test(module: Module, node: ast.expr) -> bool:
    """Recognises `if hvd` and `hvd is None`, which only ask whether Horovod is there."""
    outer = module.parent(node)
    while isinstance(outer, ast.BoolOp):
        node, outer = outer, module.parent(outer)
    return isinstance(outer, ast.Compare | ast.UnaryOp) or getattr(outer, "test", None) is node
