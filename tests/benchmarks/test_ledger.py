"""The benchmark writes its log and tables by hand, so it must keep up with the audit."""

from contextlib import closing

from benchmarks import ledger
from fedworth_server.home.folder import open_home


def test_the_benchmarks_books_pass_its_live_audit(tmp_path):
    with closing(open_home(tmp_path / "home")) as home:
        ledger.fill(home.market, 21)
        seconds, peak = ledger.audited("live", home.market, tmp_path)
    assert seconds > 0
    assert 10 < peak < 1000
