"""horovod.tensorflow.keras"""

import tensorflow.compat.v1 as tf

from .._keras import names_for

globals().update(names_for(tf.keras))
