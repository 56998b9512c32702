"""What happens to a config that is built by hand: whether it is used, and which files can change it."""

from __future__ import annotations

import ast

from npumigrate.frameworks.configs.entries import OptimizerEntry, npu_entries
from npumigrate.frameworks.configs.origins import ConfigId, config_ids, is_config_proto, is_made_by
from npumigrate.frameworks.npu_names import CONFIG_HELPER
from npumigrate.frameworks.sessions import session_sites
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.mentions import imported_by_name, readers
from npumigrate.semantics.module import Module
from npumigrate.semantics.program import Answer
from npumigrate.semantics.values import Value

# Code reads these only to set a field inside them.
_NESTED_MESSAGES = ("graph_options", "gpu_options", "device_count", "experimental")


def used_entries(module: Module) -> list[OptimizerEntry]:
    """Returns the entries whose config is seen to come from `ConfigProto()`, and is used."""
    return [
        entry
        for entry in npu_entries(module)
        if all(map(is_config_proto, entry.configs))
        and not all(unused_variable(module, config) for config in entry.configs)
    ]


def unused_variable(module: Module, config: Value) -> ast.Name | None:
    """Returns the variable of a config that this file makes, if all that code does with it is to set its fields."""
    call = config.node
    if config.module is not module or not config.name or not isinstance(call, ast.Call):
        return None
    variable = assigned_variable(module, call)
    if variable is None:
        return None
    scope = module.index.scope_of(variable).node
    if isinstance(scope, ast.ClassDef) or (scope is module.tree and _may_be_imported(module, variable)):
        return None
    # npu_config_proto() returns its argument, which may be used under another name.
    if is_made_by(config, CONFIG_HELPER) and not all(isinstance(given, ast.Call) for given in all_arguments(call)):
        return None
    if all(_only_sets_a_field(module, read) for read in readers(module, variable.id, variable)):
        return variable
    return None


def _may_be_imported(module: Module, variable: ast.Name) -> bool:
    return module.program.is_imported is Answer.UNKNOWN or any(imported_by_name(module, variable.id))


def assigned_variable(module: Module, call: ast.AST) -> ast.Name | None:
    """Returns the `name` of `name = call()`."""
    statement = module.parent(call)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1 and isinstance(statement.targets[0], ast.Name):
        return statement.targets[0]
    return None


def all_arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(item.value for item in call.keywords)]


def _only_sets_a_field(module: Module, read: ast.expr) -> bool:
    field = module.parent(read)
    if not isinstance(field, ast.Attribute):
        return False
    is_passed = isinstance(module.parent(field), ast.Call | ast.keyword)
    return isinstance(field.ctx, ast.Store) or (field.attr in _NESTED_MESSAGES and not is_passed)


def files_with_access(module: Module, entry: OptimizerEntry) -> list[Module]:
    """Returns the files that may use or change an entry's config, starting with its own."""
    return module.program.related if may_leave_file(module, entry) else [module]


def may_leave_file(module: Module, entry: OptimizerEntry) -> bool:
    """Returns whether code in another file may get hold of an entry's config."""
    return any(config.module is not module or _may_leave(module, config.node) for config in entry.configs)


def _may_leave(module: Module, made: ast.AST) -> bool:
    variable = assigned_variable(module, made)
    if variable is None:
        return True
    if module.function(variable) is None and _may_be_imported(module, variable):
        return True
    return not all(_stays_in_file(module, read) for read in readers(module, variable.id, variable))


def _stays_in_file(module: Module, read: ast.expr) -> bool:
    """Returns True for `config.field`, and for an argument of a library call."""
    outer = module.parent(read)
    if isinstance(outer, ast.keyword):
        outer = module.parent(outer)
    return isinstance(outer, ast.Attribute) or (isinstance(outer, ast.Call) and bool(module.resolve(outer.func)))


@per_module
def configs_of_sessions(module: Module) -> frozenset[ConfigId]:
    """Returns the configs that a file's sessions are seen to get."""
    return config_ids(module, [site.given for site in session_sites(module) if site.given])


def is_passed_as_config(module: Module, entry: OptimizerEntry) -> bool:
    """Returns whether an entry's config is given to a session, or to any call as `config=` or `session_config=`."""
    return any(entry.config_ids & _passed_configs(file) for file in files_with_access(module, entry))


@per_module
def _passed_configs(module: Module) -> frozenset[ConfigId]:
    given = [item.value for item in module.nodes(ast.keyword) if item.arg in ("config", "session_config")]
    given += [value for site in session_sites(module) for value in site.call.args]
    return config_ids(module, given)
