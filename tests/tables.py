"""Tables as plain records, for comparing."""

from streamer._formats.points import PointRow, flattened, rows_of


def records_of(table):
    """Each row as a dict of its present values, or as the reason why it was rejected."""
    table = flattened(table)
    columns = dict(table.columns)
    rows = [
        {name: v for name, column in columns.items() if (v := column[row]) is not None and v == v}
        for row in range(table.size)
    ]
    for row, reason in table.rejected.items():
        assert not rows[row], "a rejected row holds no values"
        rows[row] = reason
    return rows


def spelled(table):
    """As text, so that the order of the fields and the sign of a zero count."""
    return [repr(it) if type(it) is PointRow else it for it in rows_of(table)]
