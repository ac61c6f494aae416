"""What the plots share: their colours, their axes, and text that shows as it was typed."""

from typing import Any

from reshuffle._errors import require

# From the user's colour cycle, and a grey that shows on light and dark backgrounds.
MAIN, MARKED, PLAIN = "C0", "C1", "#9aa0a6"
# Up to this many rows are named one by one.
MOST_NAMED = 25
# Past this many points, a vector file would be large and slow.
MANY_POINTS = 2000


def new_axes() -> Any:
    _, ax = require("matplotlib.pyplot", "plot()").subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def dots(ax: Any, x: Any, y: Any, colour: str, label: str | None = None) -> None:
    many = len(x) > MANY_POINTS
    size = 1.5 if many else 5 if len(x) <= MOST_NAMED else 3
    ax.plot(x, y, "o", color=colour, markersize=size, label=label, rasterized=many)


def name_ticks(axis: Any, names: list[str], **style: Any) -> None:
    axis.set_ticks(range(len(names)), names, parse_math=False, **style)


def whole_ticks(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def remark(ax: Any, text: str) -> None:
    """A line in the legend with no mark beside it."""
    ax.plot([], [], linestyle="none", label=text)


def finish(ax: Any, title: str, x: str, y: str) -> None:
    # Otherwise matplotlib reads a name such as $a_$ as a formula.
    ax.set_title(title, parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if labels := ax.get_legend_handles_labels()[1]:
        # Room above the data, which spares a search for the emptiest corner.
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom, top + (top - bottom) * 0.08 * len(labels))
        ax.legend(loc="upper left", fontsize="small", edgecolor="none")
