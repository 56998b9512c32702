"""The part of `npumigrate export` that needs TensorFlow. It runs in the script's process, when the script ends."""
