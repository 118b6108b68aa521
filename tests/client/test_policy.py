from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth.errors import InputError
from fedworth.learning import model_from_json
from fedworth.models import MODELS
from fedworth.tables import Column, Rows, Schema
from fedworth_client.node.disclosure import hide_rare_levels
from fedworth_client.node.policy import POLICY, Policy, read_policy, write_policy


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_policy_reads_back_however_an_editor_saved_it(tmp_path, charset):
    policy = Policy(("buyer_0a",), ("private_ridge",), Decimal("0.10"), "manual", row_level=True)
    write_policy(tmp_path, policy)
    text = (tmp_path / POLICY).read_text() + "# für Zürich\n"
    (tmp_path / POLICY).write_text(text, encoding=charset, newline="\r\n")
    assert read_policy(tmp_path) == policy


@pytest.mark.parametrize("line", ["", 'most_hours = "any"'])
def test_a_policy_without_most_hours_allows_any(tmp_path, line):
    write_policy(tmp_path, Policy())
    (tmp_path / POLICY).write_text(
        (tmp_path / POLICY).read_text().replace("most_hours = 4.0", line)
    )
    assert read_policy(tmp_path) == Policy(most_hours=None)
    write_policy(tmp_path, Policy(most_hours=None))
    assert read_policy(tmp_path).most_hours is None


def test_a_new_policy_allows_every_model_that_a_node_can_serve(tmp_path):
    write_policy(tmp_path, Policy())
    allowed = [model_from_json(name) for name in read_policy(tmp_path).models]
    assert [model.name for model in allowed if model.tasks((4,), 2, 1)] == list(MODELS)[1:]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('buyers = "any"', 'buyer = "any"', "Did you mean `buyers`"),
        ('buyers = "any"', "", 'Add a line like: buyers = "any"'),
        ('buyers = "any"', 'buyers = ["Acme"]', "Only the id"),
        ('buyers = "any"', 'buyers = "buyer_0a"', "or a list of ids"),
        ('buyers = "any"', "buyers = “any”", "line 6.*straight quotes"),
        ('"cnn"]', '"forest"]', "Unknown model in `models`: 'forest'"),
        ("least_budget = 0", "least_budget = 1,000", r"line \d+"),
        ("least_budget = 0", "least_budget = nan", "an amount"),
        ("least_budget = 0", "least_budget = true", "an amount"),
        ('approval = "automatic"', 'approval = "ask"', "automatic, manual"),
        ("most_rounds = 50000", "most_rounds = 0", "`most_rounds` must be a whole number"),
        ('data_month = ""', 'data_month = "2999-01"', "`data_month` is in the future"),
        ("most_hours = 4.0", "most_hours = 0", "`most_hours` must be a number above 0"),
        ("row_level = false", 'row_level = "false"', "true or false"),
        ("delta_limit = 1e-05", "delta_limit = 1", "below 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, cause):
    write_policy(tmp_path, Policy())
    (tmp_path / POLICY).write_text((tmp_path / POLICY).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{POLICY}.*{cause}"):
        read_policy(tmp_path)


@given(
    st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 1, 2, 3, np.nan]), st.booleans()), min_size=1),
    st.integers(1, 6),
    st.booleans(),
)
def test_no_level_nor_the_lack_of_one_marks_a_few_of_a_players_rows(cells, fewest, by_class):
    schema = Schema((Column("ward", "text", tuple("abcd")),), "ill", ("no", "yes"))
    table = np.array(cells, float)
    rows = Rows(schema, table[:, :1], table[:, 1].astype(int))
    hidden, zeroed = hide_rare_levels(rows, fewest, by_class=by_class)
    before, after = (np.nan_to_num(each.values[:, 0], nan=-1) for each in (rows, hidden))
    for player in set(players := rows.labels * by_class):
        groups = Counter(after[players == player])
        assert min(groups.values()) >= fewest or set(groups) == {-1}
    assert set(after[after != before]) <= {-1}
    assert sum(each.rows for each in zeroed) == (after != before).sum()
