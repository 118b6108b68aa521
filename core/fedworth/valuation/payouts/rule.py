"""A payout rule gives each owner a weight, and the pot is split by the weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fedworth import steady
from fedworth.valuation.payouts.split import Split, split_budget, stderr_units, to_units
from fedworth.valuation.result import Estimate
from fedworth.valuation.sharing import Groups, representatives


@dataclass(frozen=True)
class Owner:
    """The logged integers that a weight may follow from."""

    value: int
    """In units of 1e-12."""
    stderr: int | None
    """From the sampling of coalitions, in the same units; None where it is unbounded."""
    rows: int
    validation_stderr: int | None = 0
    by_loss: "Owner | None" = None
    """Its value by log loss or squared error, where that is another one and the rule needs it."""

    @property
    def total_stderr(self) -> int | None:
        return steady.total_stderr(self.stderr, self.validation_stderr)


def owners_in(rows: Mapping[str, int], result: Estimate) -> dict[str, Owner]:
    """By id, rounded as in the log. The result's values are in the order of `rows`."""
    by_loss = owners_in(rows, result.by_loss) if result.by_loss else {}
    numbers = zip(rows, result.values, result.stderr, result.validation_stderr, strict=True)
    return {
        owner: Owner(
            to_units(float(value)),
            stderr_units(float(sampling)),
            rows[owner],
            stderr_units(float(validation)),
            by_loss.get(owner),
        )
        for owner, value, sampling, validation in numbers
    }


@dataclass(frozen=True)
class PayoutRule:
    name: str
    id: str
    """Its versioned name in the log. What an id computes never changes."""
    weigh: Callable[[Sequence[Owner]], Sequence[int]]
    """A weight of 0 or more for each owner, in the units of a value, by integer arithmetic."""
    weight_label: str = "your weight"
    sum_label: str = "the sum of all weights"
    """The two labels explain a payout to its contributor."""
    needs_losses: bool = False
    """Whether it reads an owner's value by log loss, whatever the method and metric."""
    bases: Callable[[Sequence[Owner]], Sequence[steady.Basis]] | None = None
    """Where a receipt can work a weight out again: all that each one follows from."""
    allows_for_error: bool = False
    """Whether its weights hold still where values move by chance."""
    summary: str = ""
    """A sentence for buyers and contributors."""

    def split(
        self,
        budget: int,
        owners: Mapping[str, Owner],
        fee_basis_points: int = 0,
        groups: Groups = (),
    ) -> Split:
        """Each of `groups` is weighed as one owner, and its members have equal parts of that."""
        merged = merged_owners(owners, groups)
        parts = {
            each: weight // len(ids)
            for ids, weight in zip(merged, self.weigh([*merged.values()]), strict=True)
            for each in ids
        }
        return split_budget(
            budget, {each: parts[each] for each in owners}, fee_basis_points, groups
        )


def merged_owners(owners: Mapping[str, Owner], groups: Groups) -> dict[tuple[str, ...], Owner]:
    """The owners as a rule sees them, by the ids of their members: each group is one."""
    members: dict[str, tuple[str, ...]] = {
        each: (each,) for each in representatives(list(owners), groups)
    }
    members |= {group[0]: tuple(group) for group in groups}
    return {ids: _merged([owners[each] for each in ids]) for ids in members.values()}


def _merged(copies: Sequence[Owner]) -> Owner:
    """Each has a part of the value and of its error, and only the first one's rows were used."""

    def total(errors: list[int | None]) -> int | None:
        return None if None in errors else sum(filter(None, errors))

    by_loss = [each.by_loss for each in copies if each.by_loss]
    return Owner(
        sum(each.value for each in copies),
        total([each.stderr for each in copies]),
        copies[0].rows,
        total([each.validation_stderr for each in copies]),
        _merged(by_loss) if by_loss else None,
    )
