"""A stand-in for Horovod's TensorFlow 1 and Keras API, on which originals run without MPI."""
