"""Importing this loads the kernels of trees, so that a process forked afterwards need not."""

import fedworth

_ROWS = {"x": list(range(40)), "y": ["a", "b"] * 20, "owner": [1] * 20 + [2] * 20}
fedworth.value(
    _ROWS, label="y", owner="owner", validation=_ROWS, model={"name": "trees", "trees": 2}
)
