"""`tf.contrib.training.HParams`, for the shim."""

from __future__ import annotations

import json
import re
from typing import Any

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))(?:,|$)")


class HParams:
    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    def __contains__(self, name: str) -> bool:
        return name in vars(self)

    def __repr__(self) -> str:
        return f"HParams({sorted(vars(self).items())})"

    def values(self) -> dict[str, Any]:
        return dict(vars(self))

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self).get(key, default)

    def add_hparam(self, name: str, value: Any) -> None:
        if self.get(name) is not None:
            raise ValueError(f"hyperparameter {name} exists already")
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        if name not in self:
            raise KeyError(name)
        setattr(self, name, value)

    def del_hparam(self, name: str) -> None:
        vars(self).pop(name, None)

    def override_from_dict(self, values_dict: dict[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def to_json(self, **options: Any) -> str:
        return json.dumps(vars(self), **options)

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json))

    def parse(self, values: str) -> HParams:
        """Apply `name=value,name=[a,b]`, reading each value as the type that it has now."""
        position = 0
        while position < len(values):
            match = _ASSIGNMENT.match(values, position)
            if not match or match.group(1) not in self:
                raise ValueError(f"not a known hyperparameter and its value: {values[position:]}")
            name, items, single = match.groups()
            current = self.get(name)
            if items is None:
                setattr(self, name, _read_like(current, single))
            else:
                setattr(self, name, [_read_like(current[0], item) for item in re.findall("[^ ,]+", items)])
            position = match.end()
        return self


def _read_like(example: Any, text: str) -> Any:
    if isinstance(example, bool):
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        return bool(int(text))
    return type(example)(text)
