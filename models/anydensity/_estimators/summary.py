"""What an estimator shows in a notebook."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

_MOST_ROWS = 12

Rows = Sequence[tuple[str, str]]


class Summary(NamedTuple):
    """A line on its state, and tables of two columns by their headings."""

    state: str
    tables: Mapping[tuple[str, str], Rows] = {}

    @classmethod
    def of(cls, state: str, described: Mapping[str, Any]) -> "Summary":
        """With the fields and members of a model, as `/v1/model` gives them."""
        members = sorted(described["members"], key=lambda it: -it["weight"])
        tables = {
            ("Field", "Kind"): [(it["name"], _kind(it)) for it in described["fields"]],
            ("Left out", "Reason"): [(it["name"], it["reason"]) for it in described["ignored"]],
            ("Member", "Weight"): [
                (it["name"], f"{it['weight']:.0%}") for it in members if it["weight"] >= 0.005
            ],
        }
        return cls(state, tables)

    def text(self, title: str) -> str:
        lines = [title, self.state]
        for rows in self._shown():
            width = max(len(name) for name, _ in rows)
            lines += ["", *(f"{name:{width}}  {value}".rstrip() for name, value in rows)]
        return "\n".join(lines)

    def html(self, title: str) -> str:
        parts = [f"<p><code>{escape(title)}</code><br>{escape(self.state)}</p>"]
        for head, *rows in self._shown():
            parts += ["<table>", _row("th", head), *(_row("td", it) for it in rows), "</table>"]
        return f"<div>{''.join(parts)}</div>"

    def _shown(self) -> Iterator[Rows]:
        for head, rows in self.tables.items():
            more = [(f"and {len(rows) - _MOST_ROWS} more", "")] * (len(rows) > _MOST_ROWS)
            if rows:
                yield [head, *rows[:_MOST_ROWS], *more]


def _kind(field: Mapping[str, Any]) -> str:
    return f"{field['categories']} categories" if "categories" in field else str(field["kind"])


def _row(tag: str, cells: tuple[str, str]) -> str:
    inner = "".join(f'<{tag} style="text-align: left">{escape(it)}</{tag}>' for it in cells)
    return f"<tr>{inner}</tr>"
