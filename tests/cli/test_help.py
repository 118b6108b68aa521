"""What every command promises, whoever adds one."""

import shlex

import pytest
from typer.main import get_command

from fedworth_cli.main import app, main
from tests.support.ports import deaf_address

WITHOUT_JSON = {
    *("serve", "node run", "demo"),  # they run and narrate
    *("audit passphrase", "node passphrase"),  # they have no result
    "admin infer-schema",  # it prints nothing else
}


def walk(command, path=()):
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(child, (*path, name))
    if not hasattr(command, "commands"):
        yield " ".join(path), command


COMMANDS = dict(walk(get_command(app)))


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(arguments))
    return ended.value.code, capsys.readouterr()


def test_every_command_that_prints_a_result_can_print_json():
    lacking = {
        path
        for path, command in COMMANDS.items()
        if not any("--json" in parameter.opts for parameter in command.params)
    }
    assert lacking == WITHOUT_JSON


@pytest.mark.parametrize("path", COMMANDS)
def test_help_has_an_example_that_the_command_accepts(path, capsys):
    code, printed = run(capsys, *path.split(), "--help")
    lines = [line.strip() + " " for line in printed.out.splitlines()]
    examples = [line for line in lines if line.startswith(f"fedworth {path} ")]
    assert (code, bool(examples)) == (0, True)
    for example in examples:
        # A remark or a redirection may follow.
        words = shlex.split(example.split("   ")[0].split(" > ")[0])
        COMMANDS[path].make_context(path, words[1 + len(path.split()) :])


def test_the_exit_codes_are_listed_and_no_answer_has_its_own(capsys):
    assert "3  the server gave no answer" in run(capsys, "--help")[1].out
    with deaf_address() as deaf:
        address = f"http://{deaf}"
        code, printed = run(capsys, "buy", "balance", "--server", address, "--key", "fwk_key")
    assert (code, printed.out) == (3, "")
