"""Leaving the marketplace."""

from contextlib import closing
from http import HTTPStatus
from pathlib import Path

from fedworth.errors import FedworthError, InputError
from fedworth.files import write_file
from fedworth_client import ApiError, Node
from fedworth_client._connection import Connection, trusting
from fedworth_client.node.folder import WITHDRAWN, Enrolment, open_enrolment
from fedworth_client.node.witness import AUTHORITY


def withdraw(folder: Path) -> Enrolment:
    """Stop the node for good, and then tell the marketplace. Safe to repeat."""
    node = open_enrolment(folder)
    try:
        write_file(folder / WITHDRAWN, b"The owner withdrew this node. It answers nothing.\n")
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Stop the node's process yourself."
        ) from error
    try:
        with closing(connect(node)) as server:
            server.send("DELETE", f"/nodes/{node.node}")
    except FedworthError as error:
        if not is_revocation(error):
            raise FedworthError(
                "The node is stopped and answers nothing more, but the marketplace was not told. "
                f"{error} Repeat the command later."
            ) from error
    return node


def departure(node: Enrolment) -> str | None:
    """How the node left the marketplace. None if it has not, or if there is no telling."""
    try:
        with closing(connect(node)) as server:
            states = {each.id: each.state for each in server.every(Node, "/nodes")}
    except FedworthError as error:
        return "revoked by the operator" if is_revocation(error) else None
    return "withdrawn by its contributor" if states.get(node.node) == "withdrawn" else None


def is_revocation(error: Exception) -> bool:
    """A node's API key goes when the operator revokes the node."""
    return isinstance(error, ApiError) and error.status == HTTPStatus.UNAUTHORIZED


def connect(node: Enrolment) -> Connection:
    # Not through the witness, since a fork of the log must not keep an owner from leaving.
    return Connection(node.witness.address, node.witness.key, trusting(node.path / AUTHORITY))
