"""Works something out once for each module, and keeps it as long as the module lives."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

Keys = ParamSpec("Keys")
Result = TypeVar("Result")


def per_module(function: Callable[Concatenate[Module, Keys], Result]) -> Callable[Concatenate[Module, Keys], Result]:
    """Cache a function whose first argument is a module. Any further arguments must be hashable.

    @per_module
    def calls_in(module: Module, function: Function) -> list[ast.Call]: ...
    """

    @wraps(function)
    def cached(module: Module, /, *keys: Keys.args, **named_keys: Keys.kwargs) -> Result:
        key = (function, keys, *named_keys.items()) if keys or named_keys else function
        try:
            result: Result = module.memo[key]
        except KeyError:
            pass
        else:
            return result
        result = module.memo[key] = function(module, *keys, **named_keys)
        return result

    return cached
