"""A summary as plain text."""

from reshuffle._display.summary import Summary


def _aligned(rows: list[list[str]], on_left: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(
            "  " + (cell.ljust if at < on_left else cell.rjust)(widths[at])
            for at, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


def as_text(summary: Summary) -> str:
    lines = [summary.heading, *_aligned([list(fact) for fact in summary.facts], on_left=2)]
    if summary.grid:
        lines += ["", *_aligned(summary.grid, summary.label_columns)]
    if summary.note:
        lines.append(f"  {summary.note}")
    return "\n".join(lines)
