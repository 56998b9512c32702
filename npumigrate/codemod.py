"""The same engine as a libcst codemod: `python -m libcst.tool codemod -x npumigrate.codemod.MigrateCommand PATH`."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import Any

import libcst as cst
from libcst.codemod import CodemodCommand, CodemodContext

from npumigrate.api import migrate_source
from npumigrate.settings import Settings

_ACTION_FOR_TYPE: dict[type, str] = {tuple: "append", bool: "store_true"}


class MigrateCommand(CodemodCommand):
    DESCRIPTION = "Migrates TensorFlow 1.x training code to Ascend NPUs."

    @staticmethod
    def add_args(parser: argparse.ArgumentParser) -> None:
        for field in fields(Settings):
            action = _ACTION_FOR_TYPE.get(type(field.default), "store")
            parser.add_argument("--" + field.name.replace("_", "-"), action=action, help="See npumigrate --help.")

    def __init__(self, context: CodemodContext, **options: Any) -> None:
        super().__init__(context)
        self._options = {key: value for key, value in options.items() if value}

    def transform_module_impl(self, tree: cst.Module) -> cst.Module:
        result = migrate_source(tree.bytes, path=self.context.filename, **self._options)
        for note in result.findings:
            if note.fix != "applied":
                self.warn(f"line {note.migrated_line}: [{note.rule}] {note.message}")
        return cst.parse_module(result.code) if result.changed else tree
