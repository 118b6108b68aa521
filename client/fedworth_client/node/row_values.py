"""What each of a node's own rows added to a job. It is worked out here, and nothing is sent."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.api.rows import RowVectors
from fedworth.engine import Projection, encode
from fedworth.errors import InputError
from fedworth.learning.row_vectors import row_values
from fedworth.tables import Encoding, Images, conform
from fedworth.tables.schema import schema_is_given
from fedworth_client._requests import path_of
from fedworth_client.node.folder import Enrolment
from fedworth_client.node.withdrawal import connect


@dataclass(frozen=True)
class RowValues:
    """Of the file as it is now, from the least helpful row to the most."""

    model: str
    played: str
    """The model that the payouts followed from."""
    places: list[int] | list[str]
    """Each row's line in the file, or each picture's name."""
    labels: list[str]
    values: NDArray[np.float64]
    losses: NDArray[np.float64]


@schema_is_given()
def value_rows(node: Enrolment, valuation: str, device: torch.device) -> RowValues:
    with closing(connect(node)) as server:
        given = server.ask(RowVectors, "GET", f"{path_of('valuations', valuation)}/row-vectors")
    encoding = Encoding.from_json(given.encoding)
    projection = Projection.from_json(given.projection) if given.projection else None
    if (projection or encoding).schema != node.schema:
        raise InputError("That job is of another pool. Name the folder of its node (--home).")
    table = node.read_table()
    rows = conform(table, node.schema)
    data = encode(encoding, projection.apply(rows, device) if projection else rows, device)
    weights, vectors = (
        torch.tensor(each, dtype=torch.float64, device=device)
        for each in (given.weights, given.vectors)
    )
    values, losses = (
        each.cpu().numpy() for each in row_values(given.model, weights, vectors, data)
    )
    if node.schema.classes:
        values *= np.array(given.class_weights)[rows.labels]
    places = table.row_names() if isinstance(table, Images) else table.lines
    classes, label = node.schema.classes, node.schema.label
    labels = np.array(classes)[rows.labels] if classes else table.labelled_as(label).texts(label)
    order = values.argsort(kind="stable")
    where, said = (np.asarray(each)[order].tolist() for each in (places, labels))
    return RowValues(given.model, given.played, where, said, values[order], losses[order])
