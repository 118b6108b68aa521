"""What an operator can do to a log, honestly or not."""

import json
import sqlite3
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedworth import proofs
from fedworth.proofs import Signer
from fedworth_marketplace import audit
from fedworth_marketplace.ledger import log


def rotate(market):
    market.rotate(lambda retiring: Signer(retiring.name, Ed25519PrivateKey.generate()))
    return market.signer


def sign_anything(market):
    """Take out the server's own check of new entries, as a dishonest operator would."""
    market._follower.next_root = lambda session, size, end, key: proofs.root_hash(
        end, log.hashes(session)
    )


def back_up(home, guarded=False):
    """Returns a function that puts the running server's database back as it is now."""
    # An operator who means to roll back switches off the guard against doing so.
    if not guarded:
        home.market.published = None
    live, copy = home.folder / "marketplace.db", home.folder / "backup.db"

    def transfer(source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)

    transfer(live, copy)
    return lambda: transfer(copy, live)


class Export:
    def __init__(self, stall, folder):
        self.stall, self.folder = stall, folder
        self.lines = (folder / "entries.jsonl").read_bytes().splitlines()
        self.events = [json.loads(line)["event"] for line in self.lines]

    def index(self, kind, nth=0):
        return [at for at, event in enumerate(self.events) if event["kind"] == kind][nth]

    def write(self, lines):
        (self.folder / "entries.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))

    def forge(self, signer=None):
        """Chain and sign the edited events with the real key, as a dishonest operator could."""
        tree, lines, previous = proofs.Frontier(), [], None
        for index, event in enumerate(self.events):
            envelope = json.loads(self.lines[min(index, len(self.lines) - 1)])
            entry = envelope | {"index": index, "previous": previous, "event": event}
            lines.append(proofs.encode_entry(entry))
            tree.append(proofs.leaf_hash(lines[-1]))
            previous = proofs.leaf_hash(lines[-1]).hex()
        self.write(lines)
        note = proofs.sign_checkpoint(tree.size, tree.root(), signer or self.stall.market.signer)
        (self.folder / "checkpoint").write_bytes(note.encode())

    def verify(self, since=None):
        return audit.verify(self.folder, self.stall.verifier_key, since)

    def first_wrong(self, why=None):
        with pytest.raises(audit.WrongEntryError, match=why) as caught:
            self.verify()
        return caught.value.index
