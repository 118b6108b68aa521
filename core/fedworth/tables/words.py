"""Free text as hashed words and word pairs (Weinberger et al., 2009).

A text's features depend on nothing but itself, so nodes need no common vocabulary. Delivered models
depend on every constant and rule of `hashed`.
"""

import re
import unicodedata
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from fedworth.tables.cells.identifiers import FEW
from fedworth.tables.cells.spelling import is_missing
from fedworth.tables.limits import MAX_LEVELS, MAX_NAME_LENGTH, check_nonzeros
from fedworth.tables.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LENGTH = 5.0
"""Of every text's features. It is the largest encoded number, so that one penalty suits both."""
PAIR_WEIGHT = 0.5

# Thai, Japanese and Chinese leave no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Python takes the vowel signs of Indian scripts for no letters.
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
_SPOKEN = re.compile(rf"[{_UNSPACED}]|(?<![\w/.@=-])[^\W\d_]{{2,}}(?![\w/@=])")
_TEXTS_AT_ONCE = 2048
_SAMPLE = 1000


def hashed(table: Table, column: str, size: int) -> "csr_array":
    """`[rows, size]`. A word or a pair counts once in a text, however often it is there."""
    from scipy.sparse import csr_array, vstack
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.preprocessing import normalize

    words, pairs = (
        HashingVectorizer(
            preprocessor=_plain,
            token_pattern=_WORD.pattern,
            ngram_range=(length, length),
            n_features=size,
            binary=True,
            norm=None,
            alternate_sign=False,
        )
        for length in (1, 2)
    )
    cells, parts, nonzeros = table.written(column), [], 0
    used = np.flatnonzero(cells.uses)
    for first in range(0, len(used), _TEXTS_AT_ONCE):
        some = used[first : first + _TEXTS_AT_ONCE]
        texts = list(cells.texts.at(some))
        parts.append(normalize(words.transform(texts) + PAIR_WEIGHT * pairs.transform(texts)))
        nonzeros += int(np.diff(parts[-1].indptr) @ cells.uses[some])
        check_nonzeros(table.name, nonzeros)
    return csr_array(vstack(parts) * LENGTH)[used.searchsorted(cells.codes)]


def is_free_text(counts: Counter[str]) -> bool:
    """Whether texts that so many rows hold are sentences, and no levels, names or addresses."""
    varied = len(counts) > max(FEW / 2, min(counts.total() / 2, MAX_LEVELS))
    if not varied and max(map(len, counts), default=0) <= MAX_NAME_LENGTH:
        return False
    sample = sorted(counts)[:: len(counts) // _SAMPLE + 1]
    words = [word for text in sample for word in _SPOKEN.findall(text)]
    mostly_small = 2 * sum(not word[0].isupper() for word in words) > len(words)
    return len(words) >= (3.5 if mostly_small else 7) * len(sample)


def _plain(text: str) -> str:
    return "" if is_missing(text) else unicodedata.normalize("NFKC", text).casefold()
