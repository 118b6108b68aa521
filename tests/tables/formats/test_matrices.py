from io import BytesIO

import numpy as np
import pytest

from fedworth.errors import InputError
from fedworth.tables import read_table

X = np.arange(6).reshape(3, 2)


def read(**arrays):
    np.savez_compressed(content := BytesIO(), **arrays)
    return read_table(content.getvalue(), name="a.npz")


def test_a_matrix_is_numbered_and_other_arrays_keep_their_names():
    table = read(x=X, y=[[0], [1], [0]], more=np.rec.fromarrays([[*"aba"]], names="ward"), v=2)
    assert table.columns == ("x1", "x2", "y", "ward")
    assert (table.numbers("x2").tolist(), table.texts("ward")) == ([1, 3, 5], [*"aba"])
    assert "ignored 'v'" in table.notes[0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X, "y": [0, 1]}, "different lengths"),
        ({"x": X, "columns": ["age"]}, "a column for each name"),
        ({"x": np.frombuffer(b"\xff" * 8, "U1")}, "damaged"),
        ({"x": X[:0]}, "no rows"),
        ({"x": np.zeros((2, 5001))}, "limit of 5,000 columns"),
        ({"x": np.array([1, None])}, "Python objects"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(arrays, cause):
    with pytest.raises(InputError, match=rf"^a\.npz.*{cause}"):
        read(**arrays)
