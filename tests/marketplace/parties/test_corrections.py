from datetime import timedelta

import pytest

from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.money import details
from fedworth_marketplace.parties import contributors, corrections
from fedworth_server.console.forms import Submission


def test_an_account_is_removed_unless_it_has_sent_a_form(stall):
    ids = {}
    with stall.market.write() as books:
        for name in ("Dee", "Eve"):
            invitation, _ = contributors.invite(books, stall.pool, name, timedelta(days=1))
            ids[name] = invitation.contributor_id
            details.register(books, ids[name], name, "by cheque")
        Submission("payment details").record(books, ids["Eve"])

    with stall.market.write() as books:
        corrections.remove(books, "Dee")
    with pytest.raises(ConflictError, match="Rename it"), stall.market.write() as books:
        corrections.remove(books, "Eve")
    with stall.market.read() as session:
        assert [name for name in ids if session.get(Principal, ids[name])] == ["Eve"]
