"""What tf.flags allowed before TensorFlow 1.5, when it became absl's."""

import sys


def flag_values(flags):
    """Return the values of the program's own flags by name, without those of absl and TensorFlow."""
    if not flags.is_parsed():
        flags(sys.argv, known_only=True)
    values = {}
    for module_name, defined in flags.flags_by_module_dict().items():
        if module_name.split(".")[0] not in ("absl", "tensorflow", "tensorflow_core"):
            values.update((flag.name, flag.value) for flag in defined)
    return values


def with_any_default(define):
    """Let a DEFINE function keep a default of another type. Values on the command line are still checked."""
    from absl.flags import FLAGS

    def define_flag(flag_name, default_value, docstring, **options):
        define(flag_name, None, docstring, **options)
        flag = FLAGS[flag_name]
        flag.default = flag.value = default_value
        flag.default_as_str = repr(str(default_value))
        flag.using_default_value = True

    return define_flag


def allow_flag(name):
    """Define a flag if there is none of this name, so that it can be assigned."""
    from absl import flags

    if name not in flags.FLAGS:
        flags.DEFINE_string(name, None, "Set by the program.")


def set_flag(name, value):
    """Assign a flag, whether it is defined or not."""
    from absl.flags import FLAGS

    allow_flag(name)
    setattr(FLAGS, name, value)


def detach_verbosity_flag():
    """Keep absl from treating the program's own verbosity flag as its logging level."""
    from absl.flags import FLAGS

    flag = FLAGS["verbosity"]
    # app.run() resets this flag if it has its default, and then calls this method of it.
    flag.using_default_value = False
    flag._update_logging_levels = lambda: None
