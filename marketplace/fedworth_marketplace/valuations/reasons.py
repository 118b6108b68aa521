"""All that a buyer is told of why it was refunded.

A refund costs its buyer nothing, so any number in its reason would be a free answer about the
contributors' rows, and enough of those give a model. The details go to the server's log.
"""

from enum import StrEnum

_LOGGED = "The operator has the details in the server's log."


class Reason(StrEnum):
    BUYER_CANCELLED = "The buyer cancelled this valuation."
    OPERATOR_CANCELLED = "The operator cancelled this valuation."
    RESULT_LOST = (
        "This valuation was settled, but its result was lost when the server was restored from a "
        "backup. Its contributors are paid from their receipts, as the statement shows."
    )
    TOO_MANY_REFUNDS = (
        "The job was not started, since you have had as many refunds in a day as this server "
        "allows. Order again later."
    )
    TOO_FEW = "Too few contributors took part for this pool, counting copies once."
    TOO_FEW_LEFT = "Contributors were dropped during the job, and too few were left for this pool."
    REQUIRED_ABSENT = "A contributor whom the order requires refused, had left or was dropped."
    REQUIRED_UNPAID = (
        "The model would lack a contributor whom the order requires: its share is under its ask, "
        "or its data does not help on this validation set."
    )
    GUARANTEE = "The model missed the guarantee."
    ASKS = "At this budget, no contributor's share reaches its ask. See the pool's list price."
    NO_VALUE = (
        "No contributor's data had a positive value on this validation set, or none helps by its "
        "loss. Check that the file is in the pool's units."
    )
    UNPREPARED = f"The server could not prepare the order's files or its model. {_LOGGED}"
    TOO_LARGE = (
        "With those who took part, the order is past a limit on players, trainings or work. "
        "Lower `max_trainings`, choose another method or model, or leave `players` out."
    )
    UNFIT = (
        "The order's method, band or model does not suit the contributors who took part. Try the "
        f"defaults. {_LOGGED}"
    )
    UNTRAINED = (
        "Training diverged, did not converge, or ran out of memory. Check that the validation set "
        "is in the pool's units. Then try a larger `l2`, a lower `learning_rate` or a smaller "
        f"model. {_LOGGED}"
    )
    CRASHED = "The server died again and again while it worked on this job."
    FAILED = f"The server failed. {_LOGGED}"
