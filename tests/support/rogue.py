"""A coordinator that logs whatever terms it likes, and asks a node for whatever it likes."""

import secrets

import numpy as np
import pandas as pd

from fedworth.engine import Settings
from fedworth.tables import Column, Encoding, Schema, conform, table_from
from fedworth_client.node.consent import accept
from fedworth_client.node.policy import Policy, write_policy
from fedworth_marketplace.ledger.entries import Terms
from tests.support.live import CPU
from tests.support.logs import sign_anything

SCHEMA = Schema(
    (Column("age", "number", bounds=(0, 120)), Column("ward", "text", ("east", "west", "annex"))),
    "ill",
    ("no", "yes"),
)


def patients(count=40, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.permutation(count) + 30.0,
            "ward": np.resize(["east", "east", "east", "west", "west"], count),
            "ill": np.resize(["no", "yes"], count),
        }
    )


ENCODING = Encoding.fit(SCHEMA, conform(table_from(patients(), name="held"), SCHEMA))


class Rogue:
    def __init__(self, live):
        self.live, self.buyer = live, live.buyer.account().id
        self.pool = live.operator.create_pool("wards", SCHEMA.to_json()).id

    def node(self, frame=None, **rules):
        node = self.live.join("wards", secrets.token_hex(4), patients() if frame is None else frame)
        write_policy(node.path, Policy(**rules))
        return node

    def offer(self, model="logistic", method="delta", encoding=ENCODING, extra=(), **changes):
        settings = Settings.from_json({"model": model, "method": method}).to_json() | dict(extra)
        fields = {
            "valuation": f"valuation_{secrets.token_hex(8)}",
            "buyer": self.buyer,
            "pool": self.pool,
            "budget": 10_000,
            "currency": "USD",
            "decimals": 2,
            "fee_basis_points": 0,
            "payout_rule": "largest-remainder-v1",
            "fewest_contributors": 1,
            "settings": settings,
            "seed": None,
            "schema_sha256": "0" * 64,
            "validation_sha256": "0" * 64,
            "approval_seconds": 600,
            "absence_seconds": 60,
            "validation_days": 1,
            "software": "rogue",
        }
        sign_anything(self.live.server.home.market)
        with self.live.server.home.market.write() as books:
            index = books.record(Terms(**fields | changes))
        entry = next(self.live.operator.entries(after=index - 1))
        inputs = {"encoding": encoding.to_json(), "projection": None}
        return {"terms": entry.decode(), "any_noise": True} | inputs

    def site(self, node, *arguments, **changes):
        return accept(node, CPU, self.offer(*arguments, **changes))[0]
