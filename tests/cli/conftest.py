import pytest

from fedworth_cli.main import main


@pytest.fixture
def fedworth(capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return (printed.err if code else printed.out).strip()

    return run
