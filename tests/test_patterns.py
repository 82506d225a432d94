"""The source's regular expressions mean the same in every supported Python."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOKEN = re.compile(r"\\.|\((?:\?[:>])?|\)(?:(?:[*+?]|\{\S*?\})\+)?")


def unsafe_groups(line):
    """Where each `(?:` is that opens a group with a possessive repeat."""
    opened = []
    for token in TOKEN.finditer(line):
        if token[0].startswith("("):
            opened.append(token)
        elif token[0].startswith(")") and opened:
            start = opened.pop()
            if token[0].endswith("+") and start[0] != "(?>":
                yield start.start()


def test_a_group_with_a_possessive_repeat_is_atomic():
    """Write `(?>…)*+`, not `(?:…)*+`, which means the same.

    Before 3.11.5, as in Debian 12, the second keeps the text that its last, failed turn has read:
    https://github.com/python/cpython/issues/100061
    """
    assert [*unsafe_groups(r"(?:a(?>b)*+\)){0,9}+(?:c)+(?:d)++")] == [0, 26]
    files = [*ROOT.glob("models/**/*.py"), *ROOT.glob("streamer/**/*.py")]
    lines = [line for path in files for line in path.read_text("utf-8").splitlines()]
    assert [line for line in lines if [*unsafe_groups(line)]] == []
