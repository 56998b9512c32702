"""How options are spelt in generated code, and the statements that make their folders."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from npumigrate.frameworks.npu_options import Setting
from npumigrate.frameworks.npu_settings import Stored, all_stores, constant, profiling_options
from npumigrate.rule_api import Fix, Module, per_module
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import last_name

from .flags import OptionChanges, folder_of, metrics_warning

# Unlike os.makedirs on Python 2, it does not fail when another rank has just made the folder.
_MAKE_FOLDER = "io.gfile.makedirs"


class OptionWriter:
    """The edits to one place that holds options, and what the user should be told about them."""

    def __init__(self, module: Module, switches: OptionChanges) -> None:
        self.module = module
        self.switches = switches
        self.fix = Fix(module)
        self.has_edits = False
        self.remarks: list[str] = []
        self.tensorflow: Callable[[ast.AST], str] = self.fix.tensorflow

    def edit(self) -> Fix:
        self.has_edits = True
        return self.fix

    def new_setting(self, key: str) -> Setting | None:
        """For a place that lacks the key. It takes on what the file tells the profiler elsewhere."""
        return self.switches.setting(key, _first_profiling_text(self.module))

    def updated_setting(self, store: Stored) -> Setting | None:
        old = constant(self.module, store.value)
        setting = self.switches.setting(store.key, old)
        if old is None and not isinstance(store.value, ast.Constant):
            was = " ".join(self.module.source.code(store.value).split())
            self.remarks.append(f"{store.key} no longer comes from {was if len(was) < 80 else 'an expression'}.")
        elif setting and old != setting.value and (test := _condition_of(self.module, store.target)):
            self.remarks.append(f"The {store.key} that depends on `{test}` changes too: it was {old!r}.")
        if setting and store.key == "profiling_options" and "aic_metrics" not in self.switches.profiling:
            self.remarks += filter(None, [metrics_warning(profiling_options(setting.value))])
        return setting

    def text(self, value: str) -> str:
        if value.isascii() and value.isprintable() and '"' in value:
            return repr(value)
        return self.module.source.literal(value)

    def argument(self, setting: Setting) -> str:
        return self.text(setting.value) if setting.field == "s" else repr(setting.value)

    def field_value(self, setting: Setting, at: ast.AST) -> str:
        if setting.field != "s":
            return repr(setting.value)
        if setting.value.isascii():
            return "b" + self.text(setting.value)
        return f"{self.tensorflow(at)}.compat.as_bytes({self.text(setting.value)})"

    def folder_lines(self, key: str, setting: Setting | None, at: ast.AST) -> list[str]:
        folder = folder_of(key, setting.value) if setting else None
        return [f"{self.tensorflow(at)}.{_MAKE_FOLDER}({self.module.source.literal(folder)})"] if folder else []

    def update_folder(self, key: str, old: object, setting: Setting | None, statement: ast.stmt) -> None:
        """Keep the call above a statement in step with the folder that the statement names."""
        was, wanted = folder_of(key, old), folder_of(key, setting.value) if setting else None
        made = dict(self._folders_made_before(statement))
        if was in made and was != wanted:
            if wanted and wanted not in made:
                self.edit().replace(made[was].args[0], self.module.source.literal(wanted))
            else:
                self.edit().remove(self.module.statement(made[was]))
        elif wanted and wanted not in made:
            self.edit().insert_before(statement, self.folder_lines(key, setting, statement))

    def _folders_made_before(self, statement: ast.stmt) -> Iterable[tuple[object, ast.Call]]:
        block = self.module.block_of(statement)
        for index in reversed(range(index_in(block, statement))):
            call = folder_call(self.module, block[index])
            if call is None:
                break
            yield constant(self.module, call.args[0]), call


def _condition_of(module: Module, node: ast.AST) -> str | None:
    """The test of the nearest `if` around a node, other than the main guard."""
    tests = (outer.test for outer in module.ancestors(node) if isinstance(outer, ast.If | ast.IfExp))
    texts = (" ".join(module.source.code(test).split()) for test in tests)
    return next((text for text in texts if "__name__" not in text), None)


def folder_call(module: Module, statement: ast.stmt) -> ast.Call | None:
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and last_name(call.func) == "makedirs" and call.args:
        is_ours = module.resolve(call.func) == f"tensorflow.{_MAKE_FOLDER}" and isinstance(call.args[0], ast.Constant)
        return call if is_ours else None
    return None


@per_module
def _first_profiling_text(module: Module) -> object:
    texts = (constant(module, store.value) for store in all_stores(module) if store.key == "profiling_options")
    return next(filter(profiling_options, texts), None)
