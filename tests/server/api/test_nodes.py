import pytest

from fedworth_client import ApiError, Client, join
from fedworth_marketplace import audit
from fedworth_marketplace.parties import contributors
from tests.support.market import node_key, play
from tests.support.market_server import enrol, serving, stock


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path) as served:
        served.buyer_key = stock(served, names=("Ada", "Ben"))
        yield served


def test_a_revoked_node_is_out_and_its_key_dead_but_its_earnings_stay(served):
    operator, (key, pem) = served.operator, node_key()
    code, served.keys[pem] = operator.invite("pool", "Cyd").code, key
    member = join(code, pem)
    with Client(served.address, served.buyer_key) as buyer:
        buyer.submit("pool", served.validation, budget=400)
    play(served.market, served.keys, [1, 1, 2])

    size = operator.checkpoint().size
    assert [operator.remove_node(member.node).state for _ in range(2)] == ["revoked"] * 2
    assert operator.checkpoint().size == size + 1
    assert operator.pool("pool").contributors == 2
    with served.market.read() as session:
        assert not contributors.is_registered(session, pem)
    with Client(served.address, member.key) as node, pytest.raises(ApiError, match="revoked"):
        node.account()
    for invitation in (code, operator.invite("pool", "Cyd").code):
        with pytest.raises(ApiError, match=r"cancelled|was revoked"):
            join(invitation, pem)
    with Client(served.address, operator.issue_key("Cyd").key) as owner:
        assert (
            [receipt.amount for receipt in owner.receipts()] == [owner.account().balance] == [200]
        )
    assert audit.verify_live(served.market.engine, served.market.verifier_key).settled == 1


def test_a_node_withdraws_itself_and_only_its_owner_withdraws_its_sibling(served):
    first, second = enrol(served, "Cyd"), enrol(served, "Cyd")
    served.online = set(served.keys)
    with Client(served.address, first.key) as node:
        with pytest.raises(ApiError, match="only that node"):
            node.remove_node(second.node)
        node.remove_node(first.node)
        assert [each.state for each in node.nodes()] == ["withdrawn", "online"]
    with Client(served.address, served.operator.issue_key("Cyd").key) as owner:
        assert owner.remove_node(second.node).state == "withdrawn"
    served.online = set()
    assert [each.state for each in served.operator.nodes()] == ["offline"] * 2 + ["withdrawn"] * 2


def test_an_invitation_is_cancelled_only_while_unused(served):
    operator = served.operator
    invitation = operator.invite("pool", "Cyd")
    assert operator.cancel_invitation(invitation.id).state == "cancelled"
    with pytest.raises(ApiError, match="cancelled this invitation"):
        join(invitation.code, node_key()[1])
    by_name = {each.name: each for each in operator.invitations()}
    assert [by_name[name].state for name in ("Ada", "Ben", "Cyd")] == ["used", "used", "cancelled"]
    with pytest.raises(ApiError, match="Revoke that node"):
        operator.cancel_invitation(by_name["Ada"].id)
