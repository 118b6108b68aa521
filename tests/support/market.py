"""A real marketplace, with games of known value in place of trained models."""

import uuid
from datetime import timedelta

import numpy as np
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedworth.proofs import Signer, sign_participation
from fedworth.valuation import estimate, method_from_json
from fedworth_marketplace.db.database import connect
from fedworth_marketplace.market import found
from fedworth_marketplace.money import accounts
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import buyers, contributors, pools, principals
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import jobs, orders
from fedworth_migrations import upgrade

SCHEMA = {"columns": [{"name": "x", "kind": "number"}], "label": "y", "classes": ["a", "b"]}
VALIDATION = b"x,y\n1,a\n2,b\n3,a\n"
MODEL = b"the bytes of a model"


def node_key():
    """A private key and its public PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return key, pem.decode()


def players_of(job, keys):
    """Every node of the job agrees. `keys` maps public PEMs to private keys."""
    return [
        jobs.Player(
            node.contributor,
            rows=10 * number,
            participations=[sign_participation(keys[node.public_key], job.terms_hash, bytes(32))],
        )
        for number, node in enumerate(job.nodes, 1)
    ]


def outcome_of(job, seed, worths):
    """In an additive game, each player's value is its worth under every semivalue."""
    worths = np.array(worths, float)
    found = estimate(lambda sets: sets @ worths, len(worths), job.settings["method"], seed=seed)
    summary = {"trainings": found.trainings, "warnings": []}
    return jobs.Outcome(found.evidence.to_bytes(), found, MODEL, summary)


def begin(market, keys):
    """The next job and its seed, with all that precedes its game in the log."""
    job = jobs.claim(market)
    seed = jobs.record_roster(market, job.id, players_of(job, keys), {}, lease=job.lease)
    if job.terms.is_auto:
        jobs.record_choice(market, job.id, jobs.Choice({"name": "logistic"}, []), lease=job.lease)
    return job, seed


def play(market, keys, worths):
    """Do the coordinator's part for the next job."""
    job, seed = begin(market, keys)
    return jobs.settle(market, job.id, outcome_of(job, seed, worths), lease=job.lease)


class Stall:
    """One pool with its contributors, and one buyer with 1,000.00."""

    def __init__(self, folder, names=("Ada", "Ben", "Cyd"), database=None, currency=None, **rules):
        engine = connect(database or f"sqlite:///{folder / 'market.db'}")
        upgrade(engine)
        signer = Signer("example.org/market", Ed25519PrivateKey.generate())
        self.market = found(engine, signer, currency or Currency(), "fwk_operator")
        self.verifier_key = str(signer.verifier_key)
        self.keys, self.contributors = {}, []
        rules = {"payout_rule": "proportional"} | rules
        with self.market.write() as books:
            self.operator = principals.get(books.session, Role.OPERATOR, "operator")
            self.pool = pools.create(books, "pool", SCHEMA, pools.Rules(**rules))
            self.buyer, self.buyer_key = buyers.create(books, "Acme")
            for name in names:
                key, pem = node_key()
                _, secret = contributors.invite(books, self.pool, name, timedelta(days=1))
                self.contributors.append(contributors.join(books, secret, pem).contributor_id)
                self.keys[pem] = key
        self.deposit(100_000)

    def deposit(self, amount, key=None):
        with self.market.write() as books:
            key = key or uuid.uuid4().hex
            return buyers.deposit(books, self.operator.id, "Acme", amount, idempotency_key=key)

    def order(self, budget=10_000, key=None, method="shapley", seed=None, pool="pool", **later):
        settings = {"method": method_from_json(method).to_json()}
        order = orders.Order(pool, budget, settings, "validation.csv", VALIDATION, seed, **later)
        with self.market.write() as books:
            key = key or uuid.uuid4().hex
            return orders.place(books, self.buyer.id, order, idempotency_key=key).id

    def play(self, worths):
        return play(self.market, self.keys, worths)

    def balance(self, account=None):
        with self.market.read() as session:
            return accounts.balance(session, account or self.buyer.id)

    def valuation(self, valuation):
        with self.market.read() as session:
            return orders.get(session, self.buyer, valuation)

    def log_size(self):
        with self.market.write() as books:
            return books.charter.log_size
