"""What a node does with a job's offer: check it against the policy, sign it, and ready its rows.

Nothing in an offer is trusted. A refusal's reason goes to the buyer, so it quotes the terms and
the policy, but never the data.
"""

import hashlib
import hmac
import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric import ec
from numpy.typing import NDArray

from fedworth.engine import WHOLE, Projection, Settings, encode
from fedworth.errors import FedworthError
from fedworth.federation.participant import MAX_JOBS, RefusalError
from fedworth.federation.wire import PENDING
from fedworth.learning import Model, PrivateRidge, Site
from fedworth.learning.auto import SiteByTask
from fedworth.learning.private.model import ReleasedSite
from fedworth.learning.row_vectors import linear_model
from fedworth.learning.sketch import probe, sketch
from fedworth.proofs import decode_entry, hash_terms, sign_participation
from fedworth.proofs.challenge import challenge_nonce
from fedworth.tables import Encoding, Rows, Schema
from fedworth.tables.binning import Binning
from fedworth.valuation.players import MAX_PLAYERS
from fedworth_client._connection import ApiError, UnreachableError
from fedworth_client._memory import ForkError
from fedworth_client.node import challenge
from fedworth_client.node.disclosure import encoding_singles_out, hide_rare_levels
from fedworth_client.node.folder import NodeFolder
from fedworth_client.node.guard import GuardedSite, check_hours, check_open, out_of_rounds
from fedworth_client.node.journal import Job, Journal
from fedworth_client.node.policy import Policy, read_policy
from fedworth_client.node.releases import Releases
from fedworth_client.node.terms import Terms, read_terms
from fedworth_client.node.wild_cells import clip_wild_cells

log = logging.getLogger(__name__)


def accept(
    folder: NodeFolder, device: torch.device, offer: dict[str, Any]
) -> tuple[GuardedSite | None, dict[str, Any]]:
    """The site that serves the job, and the signed acceptance. Raises `RefusalError`.

    While the job waits for its owner's approval, or for the API to answer, there is no site.
    """
    with _reading_the_offer():
        entry = offer["terms"].encode()
        logged = read_terms(decode_entry(entry))
    terms = logged.event
    if terms.pool != folder.pool:
        raise RefusalError("The node offers its data to another pool or schema.")
    if not _check_logged(folder, entry, logged.index):
        return None, PENDING
    with _own_fault("keep its journal"), Journal(folder.path) as journal:
        job = journal.offered(terms.valuation, offer["terms"], offer.get("buyer_name"))
        if job.entry != offer["terms"]:
            raise RefusalError("The node was offered this job on other terms before.")
        try:
            return _consider(folder, device, offer, journal, job)
        except RefusalError as refusal:
            journal.refuse(job.valuation, str(refusal))
            raise


def allowed_models(settings: Settings, schema: Schema, policy: Policy) -> list[str]:
    """Those that the order may train as, and the policy allows. Raises `RefusalError` if none."""
    families = _families(settings, schema)
    listed = [family for family in families if family.name in policy.models]
    if not listed:
        names = " or ".join(f"`{family.name}`" for family in families)
        raise RefusalError(
            f"The node's policy does not allow the model {names}. "
            f"It allows: {', '.join(policy.models) or 'none'}."
        )
    most = policy.most_rounds
    if short := [each.name for each in listed if each.expected_rounds(sites=1, batches=1) <= most]:
        return short
    raise out_of_rounds(most)


def commit(key: ec.EllipticCurvePrivateKey, terms_hash: bytes, rows: Rows) -> bytes:
    """A salted hash of the rows. The owner can derive the salt again from its key, and open it."""
    secret = key.private_numbers().private_value.to_bytes(32)
    salt = hmac.digest(secret, b"fedworth commitment salt v1\n" + terms_hash, "sha256")
    return hashlib.sha256(salt + rows.digest()).digest()


def _consider(
    folder: NodeFolder, device: torch.device, offer: dict[str, Any], journal: Journal, job: Job
) -> tuple[GuardedSite | None, dict[str, Any]]:
    check_open(folder, job)
    with _own_fault("read its policy"):
        policy = read_policy(folder.path)
    terms = job.terms
    if job.acceptance and "models" not in job.acceptance:
        # The node was upgraded during the job, and goes on with what it agreed to.
        terms, offer = replace(terms, overrides={}), offer | {"bins": None}
    settings = _allowed_settings(folder, policy, terms)
    models = allowed_models(settings, folder.schema, policy)
    encoding, projection = _checked_inputs(folder, settings, offer)
    settings = replace(settings, model=settings.model.among(models))
    if policy.approval == "manual" and job.decision is None and job.acceptance is None:
        if not job.waiting:
            log.warning(
                "A job from %s waits for you. To look at it: fedworth node jobs %s",
                *(job.buyer_name or terms.buyer, job.valuation),
            )
        journal.wait(job.valuation)
        return None, PENDING

    # Before the rows are looked at, or each new encoding would be a question about them.
    offered = json.dumps([encoding.to_json(), projection and projection.to_json()]).encode()
    if not journal.pin_inputs(job.valuation, hashlib.sha256(offered).hexdigest()):
        raise RefusalError("The node was offered this job with another encoding before.")
    with _own_fault("read its file"):
        read = folder.private_rows if settings.model.private else folder.read_rows
        rows = folder.held.get(job.valuation) or read()
    # The server's estimate only spares both sides a wasted start. The guard has its own clock.
    if not job.acceptance and isinstance(work := offer.get("work"), float):
        check_hours(work * len(rows) / 1000, policy.most_hours)
    players, acceptance = _players(rows, settings, policy)
    acceptance["models"] = models
    served = rows
    # Zeroing lets one row change others, which the guarantee of a release does not allow for.
    if not settings.model.private:
        served, _ = hide_rare_levels(rows, policy.fewest_rows_per_level, by_class=settings.by_class)
    terms_hash = hash_terms(job.entry.encode())
    commitment = commit(folder.key, terms_hash, rows)
    fingerprint = hashlib.sha256(commitment + served.digest()).hexdigest()
    if job.served not in (None, fingerprint):
        # The difference between two answers would be the rows that changed.
        raise RefusalError("The node's data has changed since it agreed to the job.")

    site: Site
    shape, classes = encoding.schema.shape, len(encoding.schema.classes)
    tasks = settings.model.tasks(shape, classes, int(players.max()) + 1)
    if settings.model.private:
        site = released = _released(folder, policy, settings.model, rows, device)
        if released.noise > 1 and offer.get("any_noise") is not True:
            raise RefusalError(
                f"The node's releases are at ε {policy.release_epsilon:g} and δ "
                f"{policy.release_delta:g} at most. Order with those."
            )
        if job.acceptance and not math.isclose(job.acceptance.get("noise", 1), released.noise):
            raise RefusalError("The node's release has changed since it agreed to the job.")
        acceptance["noise"] = released.noise
    else:
        if projection:
            with _own_fault("run the backbone"):
                features = folder.cache.features(projection.backbone, rows, device)
                served = projection.reduce(rows, features)
        fewest = policy.fewest_rows_per_player
        if not settings.by_row and encoding_singles_out(encoding, served, players, fewest):
            raise RefusalError(
                "The validation set's means and scales would set a few of the node's rows apart. "
                "Check its units against the pool's."
            )
        # A standardising encoding clips the features itself, but never the label.
        served = clip_wild_cells(served, features=not encoding.standardise)
        with _own_fault("encode its rows"):
            data = encode(encoding, served, device, settings.model.dtype)
        places = torch.from_numpy(players).to(device)
        site = settings.model.site(data, places)
        linear = linear_model(settings.model, shape, classes) if terms.row_values else None
        if linear and linear.name in policy.models and linear.name not in models:
            more = linear.tasks(shape, classes, int(players.max()) + 1)
            site = SiteByTask(
                dict.fromkeys(more, linear.site(data, places)) | dict.fromkeys(tasks, site)
            )
            tasks, acceptance["models"] = more | tasks, [*models, linear.name]
        # Never beside a release, which must be all that the node sends of its rows.
        acceptance["distinct"] = int(rows.distinct(np.zeros(len(rows), np.int64))[0])
        if decode_entry(job.entry.encode())["event"].get("merge_copies") is True:
            acceptance["sketch"] = sketch(probe(data)).flatten().tolist()

    ask = policy.ask_in(terms.decimals) if terms.ask_rule else None
    anchor = challenge_nonce(folder.key, terms_hash, 0) if terms.challenges else None
    if anchor:
        cells = [*zip(acceptance["classes"], acceptance["rows"], strict=True)]
        site = challenge.ChallengedSite(
            site, folder, job, offer, cells, partial(_check_logged, folder)
        )
        tasks |= challenge.TASKS
    signed = sign_participation(folder.key, terms_hash, commitment, ask, anchor)
    acceptance["participation"] = signed.to_json()
    job = journal.agree(job.valuation, fingerprint, acceptance)
    # Kept, so that the job never sees the file change, even if it is offered again.
    folder.held[job.valuation] = rows
    if len(folder.held) > MAX_JOBS:
        del folder.held[next(iter(folder.held))]
    log.info("Taking part in %s with %d rows.", job.valuation, len(rows))
    guarded = GuardedSite(site, folder, job, tasks, policy.most_rounds, policy.most_hours)
    return guarded, job.acceptance or acceptance


def _released(
    folder: NodeFolder, policy: Policy, model: Model, rows: Rows, device: torch.device
) -> ReleasedSite:
    limits = policy.epsilon_limit, policy.delta_limit
    releases = Releases(folder.path, *limits, policy.release_epsilon, policy.release_delta)
    return releases.site(cast(PrivateRidge, model), folder.schema, rows, device)


def _players(
    rows: Rows, settings: Settings, policy: Policy
) -> tuple[NDArray[np.int64], dict[str, Any]]:
    """Each row's player, and the counts of rows that the coordinator is told."""
    labels = rows.labels if settings.by_class else np.full(len(rows), WHOLE)
    classes, players, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if settings.by_row:
        if len(rows) > MAX_PLAYERS:
            raise RefusalError(
                f"The node has more rows than the {MAX_PLAYERS:,} players that a valuation takes."
            )
        # In the file's order; class-wise, class by class, so that the counts tell each one's class.
        players = players.argsort(kind="stable").argsort()
    elif counts.min() < policy.fewest_rows_per_player:
        raise RefusalError(
            f"The node's policy asks for {policy.fewest_rows_per_player:,} rows in each player."
            + " Class-wise, each class is one: try another method." * settings.by_class
        )
    return players, {"classes": classes.tolist(), "rows": counts.tolist()}


def _allowed_settings(folder: NodeFolder, policy: Policy, terms: Terms) -> Settings:
    """The model comes from the terms that are signed, so the node does what the log says."""
    # The same words for both, so that a buyer cannot tell that it was singled out.
    listed = policy.buyers is None or terms.buyer in policy.buyers
    if not listed or terms.buyer in policy.denied_buyers:
        raise RefusalError(
            f"The node's policy does not list this buyer. Ask its owner to add {terms.buyer}."
        )
    if (terms.currency, terms.decimals) != (folder.currency, folder.decimals):
        raise RefusalError("The terms are in another currency than the marketplace's.")
    if terms.amount < policy.least_budget:
        raise RefusalError(
            f"The node's policy asks for a budget of at least {policy.least_budget:f} "
            f"{folder.currency}."
        )
    if policy.ask and not terms.ask_rule:
        raise RefusalError(
            "The node has an ask, and these terms of an earlier release honour none."
        )
    if terms.ordered.get("players") == "rows" and not policy.row_level:
        raise RefusalError("The node's policy does not allow its rows to be valued one by one.")
    with _reading_the_offer():
        settings = Settings.from_json(terms.ordered)
        settings.check(folder.schema)
    return settings


def _families(settings: Settings, schema: Schema) -> tuple[Model, ...]:
    inputs = settings.inputs(schema)
    return settings.model.families(inputs.shape, len(inputs.classes))


def _checked_inputs(
    folder: NodeFolder, settings: Settings, offer: dict[str, Any]
) -> tuple[Encoding, Projection | None]:
    """The way from rows to inputs, if a validation set could have given it under these terms."""
    with _reading_the_offer():
        encoding = Encoding.from_json({**offer["encoding"], "bins": offer.get("bins")})
        projection = Projection.from_json(offer["projection"]) if settings.backbone else None
    if encoding.schema != settings.inputs(folder.schema):
        raise RefusalError("The node offers its data to another pool or schema.")
    if projection and (projection.backbone, projection.schema) != (
        settings.backbone,
        folder.schema,
    ):
        raise RefusalError("The offer's projection is not of the backbone in the terms.")
    unchanged = {*encoding.means} <= {0.0} and {*encoding.scales} <= {1.0}
    if (
        encoding.bounded != settings.model.private
        or encoding.standardise != settings.model.standardise
        or not (encoding.standardise or unchanged)
    ):
        raise RefusalError("The offer's encoding is not that of the model in the terms.")
    _check_binning(
        encoding.binning, max(each.bins or 0 for each in _families(settings, folder.schema))
    )
    return encoding, projection


def _check_binning(binning: Binning | None, most: int) -> None:
    """`most` is 0 for a model that takes no bins."""
    if binning is None:
        if most:
            raise RefusalError("The offer lacks the bins that the model in the terms needs.")
    elif not most:
        raise RefusalError("The offer has bins, and the model in the terms takes none.")
    elif any(
        len(cuts) >= most
        for cuts, text in zip(binning.cuts, binning.is_text, strict=True)
        if not text
    ):
        raise RefusalError(f"The offer has more bins in a column than the terms allow: {most}.")


def _check_logged(folder: NodeFolder, terms: bytes, index: int) -> bool:
    """False if the API cannot tell just now. A refusal would be final, and cost the job's pay."""
    try:
        folder.witness.check_logged(terms, index)
    except FedworthError as error:
        log.error("%s", error)
        busy = isinstance(error, ApiError) and (error.status == 429 or error.status >= 500)
        if busy or isinstance(error, UnreachableError):
            return False
        raise RefusalError(
            "The node has seen the log forked or rolled back, and takes no more jobs."
            if isinstance(error, ForkError)
            else "The node has no proof that the terms were logged. The cause is in its own log."
        ) from error
    return True


@contextmanager
def _reading_the_offer() -> Iterator[None]:
    try:
        yield
    except FedworthError as error:
        raise RefusalError(f"The node cannot read the terms. {error}") from error
    except (KeyError, TypeError, AttributeError, UnicodeError) as error:
        raise RefusalError("The node cannot read the terms. The offer is not whole.") from error


@contextmanager
def _own_fault(doing: str) -> Iterator[None]:
    """The cause may quote a row, so it stays on this machine."""
    try:
        yield
    except RefusalError:
        raise
    except FedworthError as error:
        log.error("%s", error)
        raise RefusalError(f"The node cannot {doing}. The cause is in its own log.") from error
