"""Switches on programs whose parts are in several files, or that use other switches too."""

import pytest
from migrating import migrate, migrate_project

EPOCH = """
    import tensorflow as tf

    batches = tf.data.TFRecordDataset("a.tfrecord").map(parse){repeat}.batch(8).make_initializable_iterator()
    loss = loss_of(batches.get_next())
    train_op = tf.train.AdamOptimizer().minimize(loss)
    metrics = {{"loss": tf.metrics.mean(loss)}}
    with tf.Session() as sess:
        sess.run(batches.initializer)
        try:
            for step in range(100):
                sess.run(train_op)
        except {caught}:
            pass
        sess.run({{name: pair[0] for name, pair in metrics.items()}})
"""


@pytest.mark.parametrize(
    ("repeat", "caught", "is_converted"),
    [
        ("", "KeyboardInterrupt", False),
        (".repeat(3)", "KeyboardInterrupt", False),
        (".repeat()", "KeyboardInterrupt", True),
        ("", "tf.errors.OutOfRangeError", True),
    ],
)
def test_ranks_may_not_use_up_the_data_of_a_counted_loop(tmp_path, repeat, caught, is_converted):
    migrated = migrate(tmp_path, EPOCH.format(repeat=repeat, caught=caught), distribute=True, no_obs=True)
    assert ("init_ranks()" in migrated.code) == is_converted
    assert any(note.blocking and "Add .repeat()" in note.message for note in migrated.findings) != is_converted


def test_a_dictionary_of_metrics_is_no_feed(tmp_path):
    code = EPOCH.format(repeat="", caught="KeyboardInterrupt")
    assert "drop_remainder=True" in migrate(tmp_path, code, static_batch=True, no_obs=True).code


def test_tensorflow_is_imported_above_the_switches_of_a_keras_script(tmp_path):
    code = """
        import keras

        model = keras.Sequential([keras.layers.LSTM(2, input_shape=(3, 1))])
        model.compile("sgd", "mse")
        model.fit(x, y)
    """
    migrated = migrate(tmp_path, code, distribute=True, control_flow_v2=True, shared_helpers=True, no_obs=True).code
    assert migrated.index("import tensorflow as tf") < migrated.index("tf.enable_control_flow_v2()")


def test_mixed_mode_ends_the_blocker_of_a_table_in_another_file(tmp_path):
    files = {
        "main.py": "import tensorflow as tf\nimport words\ntf.Session().run(words.batch)\n",
        "words.py": """
            import tensorflow as tf

            table = tf.contrib.lookup.index_table_from_file("words.txt")
            batch = tf.data.TextLineDataset("a.txt").map(lambda word: table.lookup(word))
        """,
    }
    assert migrate_project(tmp_path / "plain", files)["words.py"].of("pipeline-state")
    mixed = migrate_project(tmp_path / "mixed", files, npu_option=("mix_compile_mode=true",))
    assert not mixed["words.py"].of("pipeline-state")
