import json

import httpx

from tests.support.market_server import serving


def test_it_sends_no_field_that_a_server_of_the_first_release_refuses(
    fedworth, tmp_path, monkeypatch, caplog
):
    sent, send = [], httpx.Client.send

    def noting(client, request, **options):
        sent.append(request)
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", noting)
    with serving(tmp_path) as served:
        remote = ["--server", served.address, "--key", served.home.operator_key()]
        sample = ["--sample", served.validation, "--label", "y"]
        fedworth("admin", "create-pool", "pool", *sample, *remote)
    (fields,) = [set(json.loads(each.content)) for each in sent if each.method == "POST"]
    assert fields == {"name", "schema", "buyers_choose_seed", "fee_basis_points"}
    assert not [each for each in caplog.records if each.name.startswith("fedworth_client")]
