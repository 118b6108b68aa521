from datetime import timedelta

import pytest

from fedworth_marketplace.errors import AuthenticationError, ConflictError
from fedworth_marketplace.parties import contributors
from tests.support.market import node_key


def invite(stall, name="Dee", lifetime=timedelta(days=1)):
    with stall.market.write() as books:
        return contributors.invite(books, stall.pool, name, lifetime)[1]


def join(stall, secret, pem):
    with stall.market.write() as books:
        return contributors.join(books, secret, pem)


def test_an_invitation_admits_one_node_which_may_ask_again(stall):
    secret, pem = invite(stall), node_key()[1]
    assert join(stall, secret, pem).id == join(stall, secret, pem).id
    stranger = node_key()[1]
    with pytest.raises(AuthenticationError, match="Another node has used"):
        join(stall, secret, stranger)
    with stall.market.read() as session:
        assert contributors.is_registered(session, pem)
        assert not contributors.is_registered(session, stranger)


def test_a_used_invitation_is_worthless_after_a_day(stall, monkeypatch):
    secret, pem = invite(stall, lifetime=timedelta(days=7)), node_key()[1]
    joined_at = join(stall, secret, pem).created_at
    monkeypatch.setattr(contributors, "now", lambda: joined_at + timedelta(hours=25))
    with pytest.raises(AuthenticationError, match="over a day ago"):
        join(stall, secret, pem)


def test_an_expired_or_unknown_invitation_is_refused(stall):
    with pytest.raises(AuthenticationError, match="expired"):
        join(stall, invite(stall, lifetime=timedelta(microseconds=1)), node_key()[1])
    with pytest.raises(AuthenticationError, match="no such invitation"):
        join(stall, "guess", node_key()[1])


def test_a_key_that_has_joined_does_not_use_up_an_invitation(stall):
    secret = invite(stall)
    with pytest.raises(ConflictError, match="its own key"):
        join(stall, secret, next(iter(stall.keys)))
    assert join(stall, secret, node_key()[1]).pool_id == stall.pool.id


def test_a_known_name_gets_a_further_node(stall):
    assert join(stall, invite(stall, "Ada"), node_key()[1]).contributor_id == stall.contributors[0]
