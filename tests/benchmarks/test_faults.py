from benchmarks import faults


def test_jobs_survive_the_killing_of_the_server_and_its_nodes(tmp_path, database, monkeypatch):
    """The run itself checks the audit, the money and the values."""
    monkeypatch.setattr(faults, "ORDERS", faults.ORDERS[:1])
    monkeypatch.setattr(faults, "MAX_ROUNDS", 15)
    found = faults.fault_run(tmp_path, database, kills=3, seed=0, outage=False)
    assert found.server_kills >= 1 <= found.node_kills
    assert found.kills_during_jobs >= 1
    assert set(found.endings) == {"all"}
    assert (found.left_out, found.replayed) == (found.endings["all"], 1)
