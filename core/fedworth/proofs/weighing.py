"""The parts of a payout's entry that say how a value became a weight, and why it is not paid."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from fedworth import steady

Stderr = Annotated[int, Field(ge=0)] | None
"""In units of 1e-12, and null where it is unbounded."""
Sum = Annotated[str, Field(pattern=r"^[0-9]{1,40}$")]
"""Decimal text, since a sum may pass 2**53."""


class Measure(BaseModel):
    """A value, with its errors from the sampling of coalitions and from the validation set."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    value: int
    stderr: Stderr
    validation_stderr: Stderr

    def of_group(self, size: int) -> tuple[int, int | None]:
        """The value and total error of the copies of which this is one equal part."""
        errors = [each and each * size for each in (self.stderr, self.validation_stderr)]
        return self.value * size, steady.total_stderr(*errors)


class LeftOut(BaseModel):
    """Why a positive weight is not paid, and the `amount` that it would have got of the `pot`.

    | `cause` | |
    | --- | --- |
    | `ask` | the amount is under the contributor's ask |
    | `rounding` | it has no ask, and the amount is 0 |
    | `copy` | one of these holds for another member of its group of copies |
    | `conditions` | the model missed the order's conditions, so nobody is paid |
    """

    model_config = Measure.model_config

    cause: Literal["ask", "rounding", "copy", "conditions"]
    amount: Annotated[int, Field(ge=0)]
    pot: Annotated[int, Field(ge=0)]

    def why(self, ask: int, money: Callable[[int], str]) -> str:
        """For the contributor. `money` writes an amount of minor units."""
        because = {
            "ask": f"which is under your ask of {money(ask)}",
            "rounding": "and nobody is in a model for nothing",
            "copy": "but another holder of the same rows would have got less than it takes",
            "conditions": "but the model missed the buyer's conditions, and all was refunded",
        }[self.cause]
        return (
            f"Your share would have been {money(self.amount)} of {money(self.pot)}, {because}. "
            "The buyer got no model that was trained on your data."
        )


class Weighing(BaseModel):
    """`value` is the measured one, whose errors are in the payout itself. `rows` are distinct and
    capped; among copies, they are those of the first. `by_loss` is null where the value is itself
    by log loss or squared error, and the sums are null under a rule that has none."""

    model_config = Measure.model_config

    rule: str
    value: int
    rows: Annotated[int, Field(gt=0)]
    by_loss: Measure | None = None
    value_sum: Sum | None = None
    row_sum: Sum | None = None
    loss_by_rows: Sum = "0"
    """Its share by rows of the values `by_loss`; among copies, the group's."""

    def basis(
        self, stderr: int | None, validation_stderr: int | None, shared_by: int
    ) -> steady.Basis | None:
        """Of the whole group, among copies. None unless the rule is `steady`, with its sums."""
        if self.rule != steady.RULE_ID or self.value_sum is None or self.row_sum is None:
            return None
        own = Measure(value=self.value, stderr=stderr, validation_stderr=validation_stderr)
        sums, share = (int(self.value_sum), int(self.row_sum)), int(self.loss_by_rows)
        helps = steady.may_help(*(self.by_loss or own).of_group(shared_by), share)
        return steady.Basis(*own.of_group(shared_by), self.rows, helps, *sums, share)
