"""Running a node."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from filelock import FileLock, Timeout

from fedworth.engine.projection import projected
from fedworth.errors import FedworthError, InputError, NodeError
from fedworth.federation.link import serve_fleet
from fedworth.federation.participant import site_app
from fedworth.files import writing
from fedworth.learning import pick_device
from fedworth.learning.networks.backbone import Backbone
from fedworth_client._memory import ForkError
from fedworth_client.node.consent import accept
from fedworth_client.node.declaration import Declarer
from fedworth_client.node.dialects import described, kept_dialect
from fedworth_client.node.folder import NodeFolder
from fedworth_client.node.policy import read_policy
from fedworth_client.node.withdrawal import departure, is_revocation

log = logging.getLogger(__name__)

WATCH_SECONDS = 30.0
WITHDRAWAL_SECONDS = 0.5
POLICY_SECONDS = 2.0
_REJOIN = "Its journal and receipts stay. To offer data again, join from a new folder."


def run_node(
    folder: NodeFolder,
    device: str = "auto",
    threads: int | None = None,
    backbone: Mapping[str, Any] | None = None,
) -> None:
    """Serve the marketplace's jobs until the process is interrupted or the owner withdraws.

    The features of `backbone` are computed before dialling, since a job waits only so long.

    Raises:
        ForkError: The log was forked or rolled back.
        NodeError: The marketplace no longer accepts the node.
    """
    if folder.withdrawn:
        raise InputError(f"The node in {folder.path} was withdrawn. {_REJOIN}")
    folder.witness.memory.check_alarm()
    read_policy(folder.path)
    with _alone(folder):
        _serve(folder, pick_device(device), threads, backbone)
    if folder.withdrawn:
        log.info("The node was withdrawn, and has stopped.")
    else:
        folder.witness.memory.check_alarm()


def _serve(
    folder: NodeFolder,
    device: torch.device,
    threads: int | None,
    backbone: Mapping[str, Any] | None,
) -> None:
    if threads:
        torch.set_num_threads(threads)
    rows = folder.read_rows()
    for note in rows.notes:
        log.warning("%s", note)
    # For a node that an earlier release joined, and for another file than it joined with.
    if not kept_dialect(folder.path, folder.data, folder.options):
        log.warning("%s", described(folder.fix_dialect()))
    if backbone is not None:
        chosen = Backbone.from_json(backbone)
        projected(folder.schema, chosen)  # raises unless the pool is of images
        folder.cache.features(chosen, rows, device)
    count = len(rows)
    del rows  # or they would be held for good, beside those of a changed file

    def connected() -> None:
        log.info("Connected to %s. Offering %d rows of %s.", folder.fleet, count, folder.data)

    app, stop = site_app(partial(accept, folder, device), device), threading.Event()
    for watch in (_watch_log, _watch_owner, partial(_watch_policy, rows=count)):
        threading.Thread(target=watch, args=(folder, stop), daemon=True).start()
    try:
        serve_fleet(app, folder.fleet, folder.authority, folder.key, stop, connected)
    except NodeError:
        if not folder.withdrawn:
            _check_member(folder)
            raise
    finally:
        stop.set()
    if not folder.withdrawn:
        _check_member(folder)


@contextmanager
def _alone(folder: NodeFolder) -> Iterator[None]:
    # Two processes with one key would each be handed some of a job's messages.
    lock = FileLock(folder.path / "run.lock", blocking=False)
    with writing(folder.path):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"The node in {folder.path} already runs. Stop that one first."
            ) from None
    try:
        yield
    finally:
        lock.release()


def _check_member(folder: NodeFolder) -> None:
    if how := departure(folder):
        raise NodeError(f"This node was {how}, and takes no more jobs. {_REJOIN}")


def _watch_owner(folder: NodeFolder, stop: threading.Event) -> None:
    while not stop.wait(WITHDRAWAL_SECONDS):
        if folder.withdrawn:
            stop.set()


def _watch_policy(folder: NodeFolder, stop: threading.Event, rows: int) -> None:
    """Keep the pool's listing in step with the policy."""
    declarer, complaint = Declarer(folder, rows), None
    while True:
        try:
            declarer.declare()
            complaint = None
        except FedworthError as error:
            if str(error) != complaint:
                log.warning("Cannot update the pool's listing. %s", error)
            complaint = str(error)
        if stop.wait(WATCH_SECONDS if complaint else POLICY_SECONDS):
            return


def _watch_log(folder: NodeFolder, stop: threading.Event) -> None:
    """Follow the log between jobs, and stop the node at an alarm or a revocation."""
    complaint = None
    while True:
        try:
            for receipt in folder.witness.collect():
                log.info("Kept the receipt for %s.", receipt.valuation)
            complaint = None
        except ForkError:
            log.error("The log was forked or rolled back. The node takes no more jobs, and stops.")
            stop.set()
        except FedworthError as error:
            if is_revocation(error):
                stop.set()
            elif str(error) != complaint:
                log.warning("Cannot check the log. %s", complaint := str(error))
        if stop.wait(WATCH_SECONDS):
            return
