"""The tags in a field's name, as in `disk.used{path=/data}`: those that tell a key's series apart.

Where two series of a key would share a name, one more tag joins their measurement's. The series
that had names by then keep them, through an alias.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from zlib import crc32

import msgspec

Tags = Mapping[str, str]

# Tags that last, and that people know a series by. A device's letter may change at a boot.
_PREFERRED = ("path", "mountpoint", "interface", "name", "container_name", "device", "state")
_PLAIN = re.compile(r'[^\s,={}"\\]+')
_SERIAL = re.compile(r"(?:\b|_)(?:id|uid|uuid|pid|version)$")
_LONGEST = 128  # characters of a suffix, so that a name stays within a record's limit
_MAX_ALIASES = 1024


class Naming(msgspec.Struct):
    """Of one measurement's series."""

    telling: list[str] = []
    aliases: dict[str, str] = {}  # from a suffix by today's tags, to the one that was given

    def suffix(self, tags: Tags) -> str:
        full = self.full_suffix(tags)
        return self.aliases.get(full, full)

    def full_suffix(self, tags: Tags) -> str:
        return suffix_of({name: tags[name] for name in self.telling if name in tags})

    def tell_apart(self, series: Sequence[Tags], named: Iterable[tuple[Tags, str]] = ()) -> None:
        """Add tags until these `series` of one key differ. Those `named` keep their suffixes."""
        before = len(self.telling)
        while better := self._splitting(series):
            self.telling.append(min(better, key=lambda it: (_rank(it), -better[it], it)))
        if len(self.telling) > before:
            given = ((self.full_suffix(tags), suffix) for tags, suffix in named)
            aliases = {full: suffix for full, suffix in given if full != suffix}
            self.aliases = dict(sorted(aliases.items())[:_MAX_ALIASES])

    def _splitting(self, series: Sequence[Tags]) -> dict[str, int]:
        """The tags that would tell more of them apart, and how many there would be."""

        def distinct(names: list[str]) -> int:
            return len({tuple(map(tags.get, names)) for tags in series})

        if (now := distinct(self.telling)) == len(series):
            return {}
        counts = {name: distinct([*self.telling, name]) for name in set().union(*series)}
        return {name: count for name, count in counts.items() if count > now}


def suffix_of(tags: Tags) -> str:
    """Different tags give different suffixes, whatever their text."""
    text = ",".join(f"{_quoted(name)}={_quoted(tags[name])}" for name in sorted(tags))
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST - 10]}…{crc32(text.encode(errors='replace')):08x}"
    return f"{{{text}}}" if text else ""


def _quoted(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _rank(name: str) -> int:
    if name in _PREFERRED:
        return _PREFERRED.index(name)
    return len(_PREFERRED) + bool(_SERIAL.search(name))
