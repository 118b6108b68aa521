"""The coordinator's side of a challenge: nonces, the chosen coalitions' rounds, and signatures."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fedworth.engine import Preparation
from fedworth.engine.challenge.choice import challenged
from fedworth.engine.challenge.retraining import Retraining
from fedworth.engine.challenge.transcript import (
    CHALLENGE,
    SIGN,
    NodeRecord,
    Recorder,
    Transcript,
    TranscriptFullError,
    as_array,
    as_bytes,
)
from fedworth.errors import VerificationError
from fedworth.learning import Arrays, Cohort
from fedworth.learning.faults import Fault
from fedworth.proofs import leaf_hash
from fedworth.proofs.challenge import challenge_seed, verify_nonce, verify_rounds
from fedworth.valuation import Evidence
from fedworth_marketplace.ledger import entries
from fedworth_marketplace.valuations.jobs import Challenge
from fedworth_server.jobs.context import JobContext
from fedworth_server.jobs.roster import Acceptance

MAX_TRANSCRIPT_BYTES = 2**28
MAX_FAILURES = 5
RETRY_SECONDS = 1.0

_UNSIGNED = Fault("bad-reply", f"It failed {MAX_FAILURES} times to sign its part in a challenge.")


def run_challenge(
    context: JobContext,
    prepared: Preparation,
    inputs: dict[str, Any],
    nodes: Sequence[Acceptance],
    cohort: Cohort,
    commitment: bytes,
    evidence: Evidence,
) -> Challenge | None:
    """Half as many coalitions are tried while the transcript is too large. None if one's is.

    Raises `SiteError` for nodes that must be dropped.
    """
    transcript = Transcript(inputs, [NodeRecord(node.cells) for node in nodes])
    signing = {
        site: node.participation for site, node in enumerate(nodes) if node.participation.anchor
    }
    count, failures = context.job.terms.challenges, Counter[int]()
    committed, entry_hash = entries.read_entry(commitment).event, leaf_hash(commitment)
    assert isinstance(committed, entries.Committed)

    def take_nonce(site: int, nonce: bytes) -> None:
        verify_nonce(signing[site], nonce, committed.number)
        transcript.nodes[site].nonce = nonce

    def take_signature(site: int, signature: bytes) -> None:
        verify_rounds(signing[site], transcript.head(site, entry_hash), signature)
        transcript.nodes[site].signature = signature

    while count:
        begin = {site: {"entry": as_array(commitment)} for site in signing}
        if not (failed := _refused(cohort.exchange(CHALLENGE, begin), "nonce", take_nonce)):
            seed = challenge_seed(entry_hash, (node.nonce for node in transcript.nodes))
            coalitions = challenged(evidence, seed, count).coalitions
            recorded = cohort.through(
                lambda inner: Recorder(inner, transcript, MAX_TRANSCRIPT_BYTES)
            )
            try:
                retraining = Retraining(prepared, recorded, evidence, transcript.batch_size)
                transcript.batch_size = retraining.trainer.batch_size
                retraining.scores(coalitions)
            except TranscriptFullError:
                count = len(coalitions) // 2
                continue
            if transcript.batch_size != retraining.trainer.batch_size:
                # A node lacked the memory. The replay must be able to make the same batches.
                transcript.batch_size = retraining.trainer.batch_size
                continue
            signatures = cohort.exchange(SIGN, {site: {} for site in signing})
            if not (failed := _refused(signatures, "signature", take_signature)):
                return Challenge(len(coalitions), transcript.to_bytes())
        failures.update(failed)
        if lasting := [site for site in failed if failures[site] >= MAX_FAILURES]:
            raise cohort.blame_sites(lasting, _UNSIGNED)
        context.wait(RETRY_SECONDS)
    return None


def _refused(
    replies: Mapping[int, Arrays], name: str, take: Callable[[int, bytes], None]
) -> list[int]:
    """The sites whose reply `take` does not accept."""
    refused = []
    for site, reply in replies.items():
        try:
            take(site, as_bytes(reply[name]) if name in reply else b"")
        except VerificationError:
            refused.append(site)
    return refused
