"""The MNIST loader of TensorFlow 1's tutorials, for the shim. Same batches, but no download."""

from __future__ import annotations

import gzip
import os
import struct
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import random_seed


class DataSet:
    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if fake_data:
            raise NotImplementedError("fake_data needs TensorFlow 1.15")
        graph_seed, op_seed = random_seed.get_seed(seed)
        np.random.seed(graph_seed if seed is None else op_seed)
        if reshape:
            images = images.reshape(len(images), images.shape[1] * images.shape[2])
        if tf.as_dtype(dtype) == tf.float32:
            images = images.astype(np.float32) * (1.0 / 255.0)
        self._images = images
        self._labels = labels
        self._index_in_epoch = 0
        self.num_examples = len(images)
        self.epochs_completed = 0

    @property
    def images(self) -> Any:
        return self._images

    @property
    def labels(self) -> Any:
        return self._labels

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[Any, Any]:
        """A batch that crosses the end of an epoch is filled from the start of the next."""
        if shuffle and self.epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self.epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])

    def _take(self, count: int) -> tuple[Any, Any]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        return self._images[rows], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self.num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    images, labels = _read_pair(train_dir, "train", one_hot)
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size is {validation_size}, but there are {len(images)} training images")
    parts = (
        (images[validation_size:], labels[validation_size:]),
        (images[:validation_size], labels[:validation_size]),
        _read_pair(train_dir, "t10k", one_hot),
    )
    return Datasets(*(DataSet(*part, fake_data, one_hot, dtype, reshape, seed) for part in parts))


def _read_pair(folder: str, prefix: str, one_hot: bool) -> tuple[Any, Any]:
    images = _read_idx(os.path.join(folder, f"{prefix}-images-idx3-ubyte.gz"), 3)
    labels = _read_idx(os.path.join(folder, f"{prefix}-labels-idx1-ubyte.gz"), 1)
    return images[..., np.newaxis], np.eye(10)[labels] if one_hot else labels


def _read_idx(path: str, dimensions: int) -> Any:
    with gzip.open(path) as file:
        magic, *shape = struct.unpack(f">{dimensions + 1}I", file.read(4 * dimensions + 4))
        if magic != 0x800 + dimensions:
            raise ValueError(f"{path} is not an MNIST file")
        return np.frombuffer(file.read(), np.uint8).reshape(shape)
