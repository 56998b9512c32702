"""Comments and strings do not change what `Source` says about the code."""

import pytest

from npumigrate.source.text import CELL_BREAK, Source


@pytest.mark.parametrize(("above", "starts"), [('x = "#"; \\', False), ("x = 1; \\", False), ("x = 1  # C:\\", True)])
def test_a_statement_after_a_backslash(above, starts):
    source = Source(f"{above}\r\ny = 2\r\n")
    assert source.starts_its_line(source.tree.body[-1]) is starts


def test_only_a_real_future_import_makes_literals_ascii():
    assert Source("from __future__ import division\n").literal("数") == 'u"\\u6570"'
    assert Source("# from __future__ import division\n").literal("数") == '"数"'


def test_the_first_old_line_of_a_notebook():
    assert Source(f"# print pri_,{CELL_BREAK}print 'a'", is_notebook=True).first_old_line == 3
