"""The table of well-known packages. No other package is installed unless the user names it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from npumigrate.tables import table


@dataclass(frozen=True)
class KnownPackage:
    """One row of known_packages.toml, which describes the fields."""

    name: str
    imports: tuple[str, ...]
    # A version specifier for each kind of runtime on which the package works.
    versions: Mapping[str, str]
    compiled: bool
    needs: tuple[str, ...]
    calls: tuple[str, ...]
    texts: tuple[str, ...]
    errors: tuple[str, ...]
    older_version: str
    older_imports: tuple[str, ...]

    def version_for(self, kind: str, imported: Collection[str]) -> str:
        if kind == "tf1" and any(_is_imported(module, imported) for module in self.older_imports):
            return self.older_version
        return self.versions[kind]


@cache
def known_packages() -> dict[str, KnownPackage]:
    """The rows, by the canonical name of the distribution."""
    return {
        name: KnownPackage(
            name,
            imports=tuple(row.get("imports", [name.replace("-", "_")])),
            versions={kind: row[kind] for kind in ("tf1", "tf2") if kind in row},
            compiled=row.get("compiled", False),
            needs=tuple(row.get("needs", ())),
            calls=tuple(row.get("calls", ())),
            texts=tuple(row.get("texts", ())),
            errors=tuple(row.get("errors", ())),
            older_version=row.get("older", {}).get("version", ""),
            older_imports=tuple(row.get("older", {}).get("imports", ())),
        )
        for name, row in table(__file__, "known_packages")["packages"].items()
    }


def table_versions(kind: str) -> dict[str, str]:
    """The version specifier of every row, and of the dependencies that need a limit."""
    rows = {name: package.versions[kind] for name, package in known_packages().items() if kind in package.versions}
    return {**table(__file__, "known_packages")["dependencies"][kind], **rows}


def package_for_module(module: str) -> KnownPackage | None:
    """The package that provides a dotted name such as "sklearn.metrics", if it is in the table."""
    top_level = module.partition(".")[0]
    for package in known_packages().values():
        if any(name.partition(".")[0] == top_level for name in package.imports):
            return package
    return None


def package_for_message(message: str) -> KnownPackage | None:
    """The package that a library asks for in an ImportError, such as "Missing optional dependency 'xlrd'"."""
    for package in known_packages().values():
        if any(words in message for words in package.errors):
            return package
    return None


def with_needs(packages: Iterable[KnownPackage]) -> list[KnownPackage]:
    """The packages and all that they need. Each comes after what it needs."""
    ordered: dict[str, KnownPackage] = {}
    for package in packages:
        for needed in with_needs(known_packages()[name] for name in package.needs):
            ordered.setdefault(needed.name, needed)
        ordered.setdefault(package.name, package)
    return list(ordered.values())


def _is_imported(module: str, imported: Collection[str]) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for name in imported)
