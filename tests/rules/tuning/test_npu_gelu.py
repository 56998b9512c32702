"""GELU formulas that are long. The usual forms are in fixtures/rules/npu-gelu."""

from migrating import migrate


def test_a_formula_is_followed_through_any_number_of_variables(tmp_path):
    # Each variable reads the one before it twice, so expanding it anew at each read would never end.
    chain = "".join(f"half{number + 1} = (half{number} + half{number}) / 2\n" for number in range(1200))
    gelu = "y = half1200 * x * (1 + tf.tanh(0.7978845608 * (x + 0.044715 * x**3)))\n"

    result = migrate(tmp_path, f"import tensorflow as tf\nhalf0 = 0.5\n{chain}{gelu}", npu_ops=True)

    assert result.code.endswith("y = npu_unary_ops.gelu(x)\n")
