from fedworth.valuation import Owner, owners_of
from fedworth.valuation.payouts.rule import PayoutRule


def test_a_rule_sees_a_group_of_copies_as_one_owner_with_the_rows_of_its_first():
    seen = []

    def by_rows(owners):
        seen.extend(owners)
        return [owner.rows for owner in owners]

    owners = owners_of({"a": 32, "b": 10, "c": 30}, [2e-12, -5e-12, 2e-12], [1e-12, 1e99, 1e-12])
    split = PayoutRule("rows", "rows-v1", by_rows).split(100, owners, groups=[["c", "a"]])
    assert seen == [Owner(-5, None, 10), Owner(4, 2, 30)]
    assert list(split.payouts.items()) == [("a", 37), ("b", 25), ("c", 38)]
