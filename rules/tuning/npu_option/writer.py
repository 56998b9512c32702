"""How options are spelt in generated code, and the statements that make their folders."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from npumigrate.frameworks.configs.entries import OPTIMIZER_NAME
from npumigrate.frameworks.configs.options import OptionStore, all_stores, constant, profiling_options
from npumigrate.frameworks.npu_options import Setting
from npumigrate.rule_api import Finding, Fix, Module, per_module
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import last_name

from .flags import OptionChanges, folder_of, metrics_warning

# Unlike os.makedirs on Python 2, it does not fail when another rank has just made the folder.
_MAKEDIRS = "io.gfile.makedirs"
_LONGEST_QUOTED_CODE = 79


class OptionWriter:
    """The edits to one place that holds options, and what the user should be told about them."""

    def __init__(self, module: Module, changes: OptionChanges) -> None:
        self.module = module
        self.changes = changes
        self.remarks: list[str] = []
        self._fix: Fix | None = None

    def edit(self) -> Fix:
        """Returns the fix. Call this only to make an edit: a place without edits gets no finding."""
        if self._fix is None:
            self._fix = Fix(self.module)
        return self._fix

    def findings(self, at: ast.AST, subject: str) -> list[Finding]:
        """Returns a finding such as "NPURunConfig gets aoe_mode.", or none if nothing was edited."""
        if self._fix is None:
            return []
        message = " ".join([f"{subject} {self.changes.describe()}.", *dict.fromkeys(self.remarks)])
        return [Finding(at, message, self._fix, shown=bool(self.remarks))]

    # What a key becomes

    def new_setting(self, key: str) -> Setting | None:
        """For a place that lacks the key. The profiler gets the settings that it has elsewhere in the file."""
        return self.changes.setting(key, _first_profiling_text(self.module))

    def updated_setting(self, store: OptionStore) -> Setting | None:
        """For a place that has the key. Adds a remark where the user might not expect the change."""
        module = self.module
        old = constant(module, store.value)
        setting = self.changes.setting(store.key, old)
        if old is None and not isinstance(store.value, ast.Constant):
            was = _on_one_line(module, store.value)
            if len(was) > _LONGEST_QUOTED_CODE:
                was = "an expression"
            self.remarks.append(f"{store.key} no longer comes from {was}.")
        elif setting and old != setting.value and (test := _nearest_condition(module, store.target)):
            self.remarks.append(f"The {store.key} that depends on `{test}` changes too: it was {old!r}.")
        keeps_metrics = store.key == "profiling_options" and "aic_metrics" not in self.changes.profiling
        if setting and keeps_metrics and (warning := metrics_warning(profiling_options(setting.value))):
            self.remarks.append(warning)
        return setting

    # Code. `at` is the node where it goes, or None in a snippet, whose names the engine adapts to the file.

    def option_lines(self, variable: str, keys: Iterable[str], at: ast.AST | None) -> list[str]:
        """Returns the statements that set some options on the entry in a variable."""
        lines = []
        for key in keys:
            setting = self.new_setting(key)
            if setting is None:
                continue
            if folder := folder_of(key, setting.value):
                lines.append(self._makedirs_line(folder, at))
            lines.append(f'{variable}.parameter_map["{key}"].{setting.field} = {self.field_value(setting, at)}')
        return lines

    def literal(self, setting: Setting) -> str:
        """Returns a value as NPURunConfig takes it."""
        value = setting.value
        if setting.field != "s":
            return repr(value)
        if value.isascii() and value.isprintable() and '"' in value:
            return repr(value)  # JSON reads better in single quotes
        return self.module.source.literal(value)

    def field_value(self, setting: Setting, at: ast.AST | None) -> str:
        """Returns a value as a parameter_map takes it, where text must be bytes."""
        if setting.field != "s":
            return self.literal(setting)
        if setting.value.isascii():
            return f"b{self.literal(setting)}"
        return f"{self._tensorflow(at)}.compat.as_bytes({self.literal(setting)})"

    def _makedirs_line(self, folder: str, at: ast.AST | None) -> str:
        return f"{self._tensorflow(at)}.{_MAKEDIRS}({self.module.source.literal(folder)})"

    def _tensorflow(self, at: ast.AST | None) -> str:
        return self.edit().tensorflow(at) if at else "tf"

    # Folders

    def update_folder(self, key: str, old: object, setting: Setting | None, statement: ast.stmt) -> None:
        """Adds, changes or removes the `makedirs` call above a statement, to match the folder that an option gets."""
        old_folder = folder_of(key, old)
        new_folder = folder_of(key, setting.value) if setting else None
        made = _folders_made_above(self.module, statement)
        if old_folder in made and old_folder != new_folder:
            call = made[old_folder]
            if new_folder and new_folder not in made:
                self.edit().replace(call.args[0], self.module.source.literal(new_folder))
            else:
                self.edit().remove(self.module.statement(call))
        elif new_folder and new_folder not in made:
            self.edit().insert_before(statement, [self._makedirs_line(new_folder, statement)])


def _folders_made_above(module: Module, statement: ast.stmt) -> dict[object, ast.Call]:
    """Returns the `makedirs` calls right above a statement, by their folder."""
    block = module.block_of(statement)
    made: dict[object, ast.Call] = {}
    for index in reversed(range(index_in(block, statement))):
        call = makedirs_call(module, block[index])
        if call is None:
            break
        made[constant(module, call.args[0])] = call
    return made


def makedirs_call(module: Module, statement: ast.stmt) -> ast.Call | None:
    """Returns the call, if a statement is `tf.io.gfile.makedirs("folder")`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not (isinstance(call, ast.Call) and last_name(call.func) == "makedirs" and call.args):
        return None
    if module.resolve(call.func) == f"tensorflow.{_MAKEDIRS}" and isinstance(call.args[0], ast.Constant):
        return call
    return None


def _nearest_condition(module: Module, node: ast.AST) -> str | None:
    """Returns the test of the nearest `if` around a node that may choose between values."""
    for outer in module.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and not (is_main_guard(outer) or _selects_entry(outer.test)):
            return _on_one_line(module, outer.test)
    return None


def _selects_entry(test: ast.expr) -> bool:
    """Whether a test is `custom_op.name == "NpuOptimizer"`, as in the helper functions."""
    other_side = test.comparators[0] if isinstance(test, ast.Compare) else None
    return isinstance(other_side, ast.Constant) and other_side.value == OPTIMIZER_NAME


def _on_one_line(module: Module, node: ast.expr) -> str:
    return " ".join(module.source.code(node).split())


@per_module
def _first_profiling_text(module: Module) -> object:
    for store in all_stores(module):
        if store.key == "profiling_options" and profiling_options(text := constant(module, store.value)):
            return text
    return None
