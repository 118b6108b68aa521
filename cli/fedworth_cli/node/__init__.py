"""`fedworth node`: a contributor's commands."""

from fedworth_cli.arguments.groups import Commands
from fedworth_cli.node import checking, earnings, jobs, membership, rows

app = Commands(
    help="Offer a file to a pool. The file stays on this machine, and your policy says what is "
    "sent of it.",
    no_args_is_help=True,
)
app.command()(checking.check)
app.command()(membership.join)
app.command()(checking.policy)
app.command()(membership.run)
app.command()(jobs.jobs)
app.command()(jobs.approve)
app.command()(jobs.decline)
app.command()(jobs.privacy)
app.command()(rows.rows)
app.command()(earnings.earnings)
app.command()(earnings.receipts)
app.command("passphrase")(membership.change_passphrase)
app.command()(membership.withdraw)
