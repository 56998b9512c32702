"""The one exception that reaches users as a message instead of a traceback."""


class NpumigrateError(Exception):
    """Bad input or a broken environment. The message names the cause; the command exits with 2."""
