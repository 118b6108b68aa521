"""Free text and sparse matrices, from a table to rows."""

import json

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils import murmurhash3_32

from fedworth.errors import InputError
from fedworth.tables import Column, Encoding, Schema, conform, infer_schema, limits, table_from
from fedworth.tables.sources import as_table
from tests.support.sentences import reviews

SCHEMA = Schema((Column("note", "words"),), "y", ("0", "1"))


def rows_of(*texts):
    return conform(table_from({"note": texts, "y": [0] * len(texts)}, name="t"), SCHEMA)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Not good, NOT good!", ["not", "good", "not", "good"]),
        ("ＧＲÖẞE 5", ["grösse", "5"]),
        ("很好 ok", ["很", "好", "ok"]),
        ("अच्छा नहीं", ["अच्छा", "नहीं"]),
    ],
)
def test_a_text_is_its_hashed_words_and_pairs_at_a_length_of_five(text, words):
    """Delivered models depend on these very places and weights."""
    terms = dict.fromkeys(words, 1.0) | dict.fromkeys(map(" ".join, zip(words, words[1:])), 0.5)  # noqa: B905, RUF007
    expected = np.zeros(2**18)
    for term, weight in terms.items():
        expected[abs(murmurhash3_32(term)) % 2**18] += weight
    found = rows_of("something else", text).sparse.toarray()[1]
    np.testing.assert_allclose(found, 5 * expected / np.linalg.norm(expected))


def test_a_missing_text_has_no_features():
    rows = rows_of("", "N/A", None, "...", "fine")
    assert np.diff(rows.sparse.indptr).tolist() == [0, 0, 0, 0, 1]
    assert np.isnan(rows.values[:, 0]).tolist() == [True] * 4 + [False]


def test_rows_are_told_apart_by_their_words_alone():
    rows = rows_of("it was good", "it was bad", "It was  good.")
    assert rows.distinct(np.zeros(3, np.int64)).tolist() == [2]
    assert rows.digest() == rows_of("IT WAS BAD", "it was good", "it was good").digest()
    assert rows.digest() != rows_of("it was bad", "it was good", "was it good").digest()


def inferred(cells, **options):
    columns = {"x": np.arange(len(cells)) % 7, "c": cells, "y": np.arange(len(cells)) % 2}
    schema = infer_schema(table_from(columns, name="t"), label="y", **options)
    return next((c.kind for c in schema.columns if c.name == "c"), None), " ".join(schema.notes)


SENTENCES = list(reviews(60, 0)["review"])
NAMES = [text.title().split() for text in SENTENCES]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (SENTENCES, "words"),
        (SENTENCES[:40] + ["No remarks."] * 20, "words"),
        (SENTENCES[:15] + [""] * 45, "words"),
        ([f"这部电影第{n}次看还是很好" for n in range(60)], "words"),
        ([" ".join(SENTENCES[:9]), "short"] * 30, "words"),
        (SENTENCES[:5] * 12, "text"),
        ([f"{a}, Mr. {b} {c}" for a, b, c, *_ in NAMES], None),
        ([f"{n} {a} Street, {b}, IL" for n, (a, b, *_) in enumerate(NAMES)], None),
        ([f"https://example.org/{text.replace(' ', '-')}" for text in SENTENCES], None),
        ([f"{text.replace(' ', '.')}@example.org" for text in SENTENCES], None),
    ],
)
def test_sentences_are_free_text_and_levels_names_and_addresses_are_not(cells, kind):
    assert inferred(cells)[0] == kind


def test_free_text_can_be_named_or_turned_off():
    assert inferred([a for a, *_ in NAMES], free_text=["C"])[0] == "words"
    kind, notes = inferred(SENTENCES, free_text=[])
    assert kind is None
    assert "holds free text, and was left out" in notes
    with pytest.raises(InputError, match="has no column 'd'"):
        inferred(SENTENCES, free_text=["d"])


def test_a_schema_states_a_size_only_where_it_must():
    columns = Column("a", "words"), Column("b", "words", size=64), Column("c", "sparse", size=9)
    document = json.loads(json.dumps((schema := Schema(columns, "y", ())).to_json()))
    assert [each.get("size") for each in document["columns"]] == [None, 64, 9]
    assert Schema.from_json(document) == schema


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"kind": "words", "levels": ["a"]}, "is free text, so it cannot have levels"),
        ({"kind": "words", "least": 0, "most": 1}, "cannot have 'least' and 'most'"),
        ({"kind": "words", "size": 0}, "needs a size from 1 to 4,194,304"),
        ({"kind": "sparse"}, "needs a size"),
        ({"kind": "number", "size": 3}, "cannot have a size"),
        ({"kind": "text"}, "For sentences, give it the kind 'words'"),
    ],
)
def test_a_wrong_column_is_refused(column, message):
    with pytest.raises(InputError, match=message):
        Schema.from_json({"columns": [{"name": "a", **column}], "label": "y", "classes": []})


def test_a_repeated_text_counts_towards_the_limit_each_time(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NONZEROS", 29)
    assert rows_of(*["one two"] * 9).sparse.nnz == 27
    with pytest.raises(InputError, match="over the limit of 29 words"):
        rows_of(*["one two"] * 10)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.dok_matrix])
def test_a_sparse_matrix_is_one_column_whose_features_follow_the_others(kind):
    matrix = np.array([[0, 2, 0], [np.nan, 0, 0], [1, 0, 3]])
    table = as_table({"x": kind(matrix), "age": [1, 2, 3], "y": [*"aba"]}, "t")
    rows = conform(table.take([2, 1]), infer_schema(table, label="y"))
    assert rows.sparse.toarray().tolist() == [[1, 0, 3], [0, 0, 0]]
    assert Encoding.fit(rows.schema, rows).features(rows).tolist() == [[1], [-1]]
    assert as_table(kind(matrix), "t").columns == ("x",)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (sparse.eye_array(2, 4), "of 4 columns, and must have 3"),
        (sparse.eye_array(3, 3), "'y' has 2 rows, but 'x' has 3"),
        (sparse.csr_array([[0, 0, 0], [0, np.inf, 0]]), "row 2: a number is infinite"),
        (sparse.eye_array(2, 3) * 1j, "must hold real numbers"),
        ([1, 2], "must be a SciPy sparse matrix"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(x, message):
    schema = Schema((Column("x", "sparse", size=3),), "y", ())
    with pytest.raises(InputError, match=message):
        conform(as_table({"x": x, "y": [1, 2]}, "t"), schema)
