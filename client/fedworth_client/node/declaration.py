"""What a node tells its pool's listing. A job goes by the ask that the node signs for it."""

from contextlib import closing
from http import HTTPStatus

from fedworth.api.pools import rounded_rows
from fedworth_client import ApiError
from fedworth_client.node.folder import NodeFolder
from fedworth_client.node.policy import read_policy
from fedworth_client.node.withdrawal import connect


class Declarer:
    def __init__(self, folder: NodeFolder, rows: int) -> None:
        self._folder, self._rows = folder, rows
        self._sent: dict[str, object] | None = None

    def declare(self) -> None:
        """Send what the policy says now, unless that was sent last. Raises `FedworthError`."""
        policy = read_policy(self._folder.path)
        declared: dict[str, object] = {
            "ask": policy.ask_in(self._folder.decimals),
            "rows": rounded_rows(self._rows) if policy.list_rows else None,
            "data_month": policy.data_month or None,
        }
        if declared == self._sent:
            return
        try:
            with closing(connect(self._folder)) as server:
                server.send("PUT", "/node/listing", json=declared)
        except ApiError as error:
            # A server of the first release has no listings.
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        self._sent = declared
