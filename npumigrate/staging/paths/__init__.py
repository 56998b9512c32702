"""Which folders a script reads and writes.

`walker` goes through the program from its entry script without running it, and `accesses` notes each path that
reaches a file call. `folders` turns a path into a folder, and `choice` picks the data and the output among them.
"""
