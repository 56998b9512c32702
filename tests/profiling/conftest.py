import json
from pathlib import Path

import pytest
from migrating import command


@pytest.fixture
def fixtures():
    return Path(__file__).parents[2] / "fixtures" / "profiling"


@pytest.fixture
def summary(fixtures):
    """The text of a synthetic op_summary: 2,000 us of computing and 500 of communication."""
    return (fixtures / "msprof" / "synthetic-910" / "op_summary_0_1_1.csv").read_text("utf-8")


@pytest.fixture
def report():
    def read(*arguments, cwd=None):
        result = command("profile", "--format", "json", *arguments, cwd=cwd)
        assert result.status == 0, result.errors
        return json.loads(result.text)

    return read


@pytest.fixture
def refusal():
    def read(*arguments, cwd=None):
        result = command("profile", *arguments, cwd=cwd)
        assert result.status == 2
        return result.errors

    return read
