from fedworth.valuation import Owner
from fedworth.valuation.payouts.rule import PayoutRule


def test_a_rule_sees_a_group_of_copies_as_one_owner_with_the_rows_of_its_first():
    seen = []

    def by_rows(owners):
        seen.extend(owners)
        return [owner.rows for owner in owners]

    owners = {"a": Owner(2, 1, 32), "b": Owner(-5, None, 10), "c": Owner(2, 1, 30)}
    split = PayoutRule("rows", "rows-v1", by_rows).split(100, owners, groups=[["c", "a"]])
    assert seen == [Owner(-5, None, 10), Owner(4, 2, 30)]
    assert list(split.payouts.items()) == [("a", 37), ("b", 25), ("c", 38)]
