"""Keras programs of several files, and standalone Keras, which the fixtures cannot show."""

import pytest
from migrating import migrate, migrate_project, write_project
from running import packages_env, run_script, run_source

NETWORK = """
    import numpy as np
    from tensorflow import keras

    def build():
        model = keras.Sequential([keras.layers.Dense(1, input_shape=(2,))])
        model.compile("sgd", "mse")
        return model

    def train(model):
        print(model.train_on_batch(np.ones((4, 2)), np.zeros((4, 1))))
"""
PROGRAMS = {
    "weights set while a module loads": {
        "pretrained.py": """
            import numpy as np
            from network import build

            model = build()
            model.set_weights([np.full((2, 1), 3.0), np.ones(1)])
        """,
        "main.py": """
            import network
            from pretrained import model

            if __name__ == "__main__":
                network.train(model)
        """,
    },
    "a script that another one imports": {
        "first.py": "from network import build, train\n\nmodel = build()\ntrain(model)\n",
        "main.py": "import first\n\nfirst.train(first.model)\n",
    },
    "resets in helpers": {
        "graphs.py": """
            import tensorflow as tf

            tf.reset_default_graph()

            def fresh():
                tf.reset_default_graph()
        """,
        "memory.py": "from tensorflow.keras import backend\n\ndef free():\n    backend.clear_session()\n",
        "main.py": """
            import graphs, memory
            from network import build, train

            train(build())
            graphs.fresh()
            train(build())
            memory.free()
            train(build())
        """,
    },
    "a class found by name": {
        "trainer.py": """
            import network

            class Trainer(object):
                def go(self):
                    network.train(network.build())
        """,
        "main.py": 'import trainer\n\ngetattr(trainer, "Trainer")().go()\n',
    },
}


def run_both(folder, files, **options):
    write_project(folder / "before", files)
    migrated = migrate_project(folder / "after", files)
    before, after = (run_script(folder / name / "main.py", seeded=True, **options) for name in ("before", "after"))
    assert before.stdout
    assert after.stdout == before.stdout
    assert {session.on_npu for session in after.sessions} == {True}
    return migrated, after


@pytest.mark.tensorflow
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_of_several_files(name, tmp_path):
    migrated, _ = run_both(tmp_path, {"network.py": NETWORK, **PROGRAMS[name]})
    assert not migrated["network.py"].changed


@pytest.mark.tensorflow
def test_a_script_that_is_imported_still_gets_a_session_when_it_is_run(tmp_path):
    migrate_project(tmp_path, {"network.py": NETWORK, **PROGRAMS["a script that another one imports"]})
    assert [session.on_npu for session in run_script(tmp_path / "first.py").sessions] == [True]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_script_gets_the_same_edit_before_and_after_its_modules(name, tmp_path):
    files = {"network.py": NETWORK, **PROGRAMS[name]}
    together = migrate_project(tmp_path / "together", files)
    write_project(tmp_path / "apart", files)
    script = files.pop("main.py")
    migrate_project(tmp_path / "apart", files)
    assert migrate(tmp_path / "apart", script).code == together["main.py"].code


@pytest.mark.tensorflow
def test_a_session_set_in_another_module_is_not_replaced(tmp_path):
    files = {
        "network.py": NETWORK,
        "threads.py": """
            import tensorflow as tf

            def limit():
                tf.keras.backend.set_session(tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=1)))
        """,
        "main.py": "import network, threads\n\nthreads.limit()\nnetwork.train(network.build())\n",
    }
    migrated, outcome = run_both(tmp_path, files)
    assert not migrated["main.py"].changed
    assert ["inter_op_parallelism_threads: 1" in session.text for session in outcome.sessions] == [True]


def test_a_module_that_trains_names_the_script_that_sets_its_session(tmp_path):
    files = {"network.py": NETWORK, "main.py": "import network\n\nnetwork.train(network.build())\n"}
    [note] = migrate_project(tmp_path, files)["network.py"].of("keras")
    assert "main.py" in note.message
    assert not note.blocking
    assert not migrate_project(tmp_path, {"network.py": NETWORK})["network.py"].of("keras")


def test_the_session_follows_the_start_of_the_collective_library(tmp_path):
    code = migrate(
        tmp_path,
        """
        import horovod.tensorflow.keras as hvd
        from tensorflow import keras

        keras.backend.set_learning_phase(1)

        def main():
            hvd.init()
            keras.models.load_model("model.h5").fit(x, y)

        main()
        """,
    ).code
    assert "    init_hccl()\n    set_keras_session_npu_config()\n" in code


@pytest.mark.tensorflow
@pytest.mark.parametrize("version", ["2.2.4", "2.3.1"])
def test_standalone_keras(version, tmp_path):
    """2.2 keeps a session of its own, and 2.3 shares tf.keras's. On TensorFlow 2 both are the Keras that it has."""
    script = NETWORK.replace("from tensorflow import keras", "import keras\n    from keras import backend") + (
        """
    for fold in range(2):
        model = build()
        model.set_weights([np.full((2, 1), fold + 1.0), np.ones(1)])
        train(model)
        backend.clear_session()
    """
    )
    run_both(tmp_path, {"main.py": script}, env=packages_env(version), cold=True)


@pytest.mark.parametrize("comment", ["", "    # The network is made with keras.\n"])
def test_a_migrated_estimator_with_keras_layers_gets_no_second_session(comment, tmp_path):
    main = """
        import tensorflow as tf
        from npu_bridge.npu_init import *
        import network

        network.start(tf.estimator.RunConfig(session_config=npu_config_proto()))
    """
    network = "import tensorflow as tf\n\ndef start(config):\n    tf.keras.Sequential().load_weights('w.h5')\n"
    assert not migrate_project(tmp_path, {"main.py": main + comment, "network.py": network})["main.py"].changed


def test_multi_gpu_model_that_only_replaces_its_model_is_removed(tmp_path):
    code = "from tensorflow.keras.utils import multi_gpu_model\n\ndef spread(model):\n    {}return model\n"
    assert migrate(tmp_path, code.format("model = multi_gpu_model(model, 2)\n    ")).code == code.format("")


def test_a_unit_test_gets_no_session(tmp_path):
    code = """
        import tensorflow as tf

        class Test(tf.test.TestCase):
            @staticmethod
            def test_fit():
                tf.keras.Sequential().fit(1)

        if __name__ == "__main__":
            getattr(Test, "test_fit")
            tf.test.main()
    """
    assert not migrate(tmp_path, code).changed


SETTER = "set_keras_session_npu_config()"


def test_keras_is_found_at_any_depth_of_calls(tmp_path):
    chain = "".join(f"def f{n}():\n    f{n + 1}()\n" for n in range(400))
    code = f"import tensorflow as tf\n{chain}def f400():\n    tf.keras.Sequential().fit(x)\nf0()\n"
    assert migrate(tmp_path, code).code.count(SETTER) == 1


def test_a_reset_is_followed_back_through_any_number_of_callers(tmp_path):
    chain = "".join(f"def f{n + 1}():\n    f{n}()\n" for n in range(12))
    code = f"import tensorflow as tf\ndef f0():\n    tf.reset_default_graph()\n{chain}f12()\n"
    migrated = migrate(tmp_path, code + "tf.keras.Sequential().fit(x)\n").code
    assert f"    tf.reset_default_graph()\n    {SETTER}\n" in migrated


def test_every_method_of_a_name_is_considered(tmp_path):
    idle = "".join(f"class Idle{n}:\n    def go(self):\n        pass\n" for n in range(12))
    busy = "class Busy:\n    def go(self):\n        tf.keras.Sequential().fit(x)\n"
    assert SETTER in migrate(tmp_path, f"import tensorflow as tf\n{idle}{busy}registry[name].go()\n").code


@pytest.mark.parametrize(("name", "arguments"), [("main", ""), ("main", "main"), ("run", "run"), ("run", "main=run")])
def test_the_session_goes_into_the_function_that_app_run_starts(name, arguments, tmp_path):
    code = f"import tensorflow as tf\ndef {name}(_):\n    tf.keras.Sequential().fit(x)\ntf.app.run({arguments})\n"
    assert f"def {name}(_):\n    {SETTER}\n" in migrate(tmp_path, code).code


REPEATED_STEP = """
import keras, numpy as np
from keras import backend, layers
model = keras.Sequential([layers.LSTM(4, input_shape=(3, 2), return_sequences=True), layers.LSTM(4), layers.Dense(2)])
model.compile("adam", "mse")
x, y = np.random.rand(4, 3, 2), np.random.rand(4, 2)
model.train_on_batch(x, y)
variables = model.weights + model.optimizer.weights
start, results = list(zip(variables, backend.batch_get_value(variables))), set()
for _ in range(300):
    backend.batch_set_value(start)
    model.train_on_batch(x, y)
    results.add(b"".join(weight.tobytes() for weight in model.get_weights()))
print(len(results))
"""


@pytest.mark.tensorflow
def test_a_step_of_standalone_keras_repeats_when_seeded(tmp_path):
    assert run_source(REPEATED_STEP, tmp_path, env=packages_env(), seeded=True, cold=True).stdout == "1\n"
