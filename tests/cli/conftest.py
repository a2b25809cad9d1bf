import json
import shlex

import pytest

from pysample.cli import main


class Command:
    """Runs `pysample` in this process, from a line as it would be typed."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line):
        status = main(shlex.split(line))
        out, self.stderr = self.capsys.readouterr()
        assert status == 0, self.stderr
        return out

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def final(self, arguments):
        """The probability of each token that `explain` leaves."""
        last = self.json(f"explain --top 1000 {arguments}")["stages"][-1]
        return {token["id"]: token["prob"] for token in last["top"]}

    def mistake(self, line):
        status = main(shlex.split(line))
        out, err = self.capsys.readouterr()
        assert (status, out, len(err.splitlines())) == (2, "", 1), err
        return err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
