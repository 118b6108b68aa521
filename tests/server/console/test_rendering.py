from fedworth_marketplace.money.currency import Currency
from fedworth_server.console.rendering import environment


def test_names_in_backticks_become_code_and_all_else_stays_text():
    page = environment(Currency(), "").from_string("{{ message | ticks }}")
    shown = page.render(message="`auto` met <b> & `<i>`, and one `.")
    assert shown == "<code>auto</code> met &lt;b&gt; &amp; <code>&lt;i&gt;</code>, and one `."
