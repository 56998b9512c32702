"""Which folders a script reads and writes.

`walker` goes through the program from its entry script without running it, and `accesses` notes each path that
reaches a file call. `folders` turns a path into a folder, and `choice` picks the data and the output among them.

The walker is one class in four layers: `expressions`, `library_calls`, `calls` and `walker`. It visits nearly every
node of a program, so its busiest functions test `type(x) is ...` and treat the case of a single value first.
"""
