"""Where a config is made, and how to tell that two expressions are the same config."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NewType

from npumigrate.semantics.module import Module
from npumigrate.semantics.values import Value

# The path from a ConfigProto to its optimizer entries.
_NESTED_FIELDS = ("graph_options", "rewrite_options", "custom_optimizers")

# The call that makes a config. It is the same from whichever file the config is seen, before and after edits.
ConfigId = NewType("ConfigId", ast.AST)


def config_id(origin: Value) -> ConfigId:
    return ConfigId(origin.identity)


def config_origins(module: Module, node: ast.AST) -> list[Value]:
    """Returns each place where a config may be made, given the config or a part of it.

    For the `options` of the last line, that is the call in the first:

        config = tf.ConfigProto()
        options = config.graph_options.rewrite_options
        options.remapping = RewriterConfig.OFF
    """
    origins: list[Value] = []
    seen_parts: set[ast.AST] = set()
    pending = list(reversed(module.values(_whole_config(node), everywhere=True)))
    while pending:
        value = pending.pop()
        whole = _whole_config(value.node)
        if whole is value.node:
            origins.append(value)
        elif value.node not in seen_parts:
            seen_parts.add(value.node)
            pending += reversed(value.module.values(whole, everywhere=True))
    return origins


def _whole_config(node: ast.AST) -> ast.AST:
    """Returns the `config` of `config.graph_options.rewrite_options`."""
    while isinstance(node, ast.Attribute) and node.attr in _NESTED_FIELDS:
        node = node.value
    return node


def config_ids(module: Module, expressions: Iterable[ast.AST]) -> frozenset[ConfigId]:
    """Returns all the configs that some expressions may be."""
    return frozenset(config_id(origin) for node in expressions for origin in config_origins(module, node))


def is_config_proto(origin: Value) -> bool:
    """Returns whether a value is made by a call of `ConfigProto`."""
    return origin.name is not None and origin.name.endswith("ConfigProto()")


def is_made_by(origin: Value, name: str) -> bool:
    """Returns whether a value is the result of calling the library function or class with this canonical name."""
    return origin.name == f"{name}()"
