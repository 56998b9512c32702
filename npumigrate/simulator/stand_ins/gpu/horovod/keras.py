"""horovod.keras"""

import keras

from ._keras import names_for

globals().update(names_for(keras))
