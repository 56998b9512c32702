"""`tf.contrib.learn.preprocessing.VocabularyProcessor`, for the shim."""

from __future__ import annotations

import pickle
import re
from collections import Counter
from typing import Any, Iterable, Iterator

import numpy as np

# A run of capitals is a word, and so is each part of a CamelCase one.
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|['\w-]+")


def _split_words(documents: Iterable[str]) -> Iterator[list[str]]:
    return map(_WORD.findall, documents)


class Vocabulary:
    def __init__(self, words: Iterable[str] = ()) -> None:
        self._reverse_mapping = ["<UNK>", *words]
        self._mapping = {word: index for index, word in enumerate(self._reverse_mapping)}

    def __len__(self) -> int:
        return len(self._mapping)

    def get(self, word: str) -> int:
        return self._mapping.get(word, 0)

    def reverse(self, index: int) -> str:
        return self._reverse_mapping[index]


class VocabularyProcessor:
    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: Any = None,
        tokenizer_fn: Any = None,
    ) -> None:
        self.max_document_length = max_document_length
        self.min_frequency = min_frequency
        self.vocabulary_ = vocabulary or Vocabulary()
        self._tokenizer = tokenizer_fn or _split_words

    def fit(self, raw_documents: Iterable[str], unused_y: Any = None) -> VocabularyProcessor:
        counts = Counter(word for words in self._tokenizer(raw_documents) for word in words)
        words = list(counts)
        if self.min_frequency > 0:
            frequent = (word for word in words if counts[word] > self.min_frequency)
            words = sorted(frequent, key=lambda word: (-counts[word], word))
        self.vocabulary_ = Vocabulary(words)
        return self

    def transform(self, raw_documents: Iterable[str]) -> Iterator[Any]:
        for words in self._tokenizer(raw_documents):
            known = [self.vocabulary_.get(word) for word in words[: self.max_document_length]]
            yield np.array(known + [0] * (self.max_document_length - len(known)), np.int64)

    def fit_transform(self, raw_documents: Iterable[str], unused_y: Any = None) -> Iterator[Any]:
        return self.fit(raw_documents).transform(raw_documents)

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, document)) for document in documents)

    def save(self, filename: str) -> None:
        with open(filename, "wb") as file:
            pickle.dump(self, file)

    @staticmethod
    def restore(filename: str) -> Any:
        with open(filename, "rb") as file:
            return pickle.load(file)
