"""`npumigrate export`: from a checkpoint to a frozen graph. The TensorFlow side is in simulator/probes/exporting/."""
