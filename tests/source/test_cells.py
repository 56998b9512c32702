from npumigrate.source.text import CELL_BREAK, Source


def test_a_notebook_knows_its_cells():
    source = Source(CELL_BREAK.join(["a = 1\nb = 2", "", "c = 3\r", "d = 4"]), is_notebook=True)
    a, b, c, d = source.tree.body
    assert source.cells == [(1, "a = 1\nb = 2"), (4, ""), (6, "c = 3\r"), (8, "d = 4")]
    assert [source.starts_cell(node.lineno) for node in (a, b, c, d)] == [False, False, True, True]
    assert [source.ends_cell(node.lineno) for node in (a, b, c, d)] == [False, True, True, False]
    assert source.same_cell(a, b)
    assert not source.same_cell(b, c)


def test_a_script_is_one_cell_whatever_its_strings_hold():
    source = Source(f"a = '''{CELL_BREAK}'''\nb = 2\n")
    assert source.cells == [(1, source.text)]
    assert not source.ends_cell(1)
    assert not source.starts_cell(3)
    assert source.same_cell(*source.tree.body)
