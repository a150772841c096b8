import sys

import pytest


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """A fresh working directory and import path, and no model from outside."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("HARNEST_MODEL", "HARNEST_STORE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def command(capsys):
    """Runs `harnest` in this process, and gives its exit code and both outputs."""
    from harnest._cli import main

    def command(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return (exit.value.code, *capsys.readouterr())

    return command
