"""Whether a buyer's own training rows repeat its validation set."""

from fedworth.tables.rows import Rows


def overlap_warnings(validation: Rows, base: Rows | None) -> list[str]:
    if not base:
        return []
    own = {row.tobytes() for row in base.values}
    # Coarse data has equal rows by chance, but then within the base too.
    shared = sum(row.tobytes() in own for row in validation.values) / len(validation)
    if shared <= 2 * (1 - len(own) / len(base)) + 0.1:
        return []
    return [
        f"{shared:.0%} of the validation rows are in the base too. That flatters the baseline "
        "and lowers every value: keep the two apart."
    ]
