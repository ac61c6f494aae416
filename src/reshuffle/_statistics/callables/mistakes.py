"""Common mistakes with a callable: refusals, and notes for the exceptions that it raises."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reshuffle._inputs.convert import is_frame
from reshuffle._statistics.callables.signatures import takes_axis

UNEQUAL = (
    "`statistic` got samples of unequal lengths, because they are resampled apart. If their rows "
    "go together, pass paired=True to bootstrap or jackknife, or use paired_test or "
    "correlation_test."
)


def refuse_ambiguous_frames(
    function: Callable[..., Any], vectorized: bool | None, given: Mapping[str, Any], axis: int
) -> None:
    """A function with no `axis` may be written for one column, or for the whole frame."""
    if vectorized is not None or takes_axis(function):
        return
    for name, data in given.items():
        if is_frame(data) and data.shape[1 - axis % 2] > 1:
            raise ValueError(
                f"{name} is a frame of several columns, so `statistic` is ambiguous. Write "
                "rs.rows(function) to give it whole rows, or pass vectorized=False to give it "
                "one column at a time."
            )


def add_remedy(
    error: Exception, lengths: Sequence[int], of_data: Sequence[int], *,
    features: int, vectorized: bool, whole_rows: bool,
) -> None:  # fmt: skip
    """`lengths` are those of the samples that the function failed on."""
    notes = [UNEQUAL] if len(set(lengths)) > 1 else []
    if not notes and list(lengths) != list(of_data):
        notes.append(
            f"`statistic` got {lengths[0]} rows, and the data has {of_data[0]}. If it reads "
            "another array with a value for each row, pass that in `data` too, with paired=True."
        )
    if vectorized:
        notes.append(
            "`statistic` got many resamples at once, to reduce along `axis`. For one at a time, "
            "pass vectorized=False."
        )
    elif not whole_rows and (features > 1 or isinstance(error, AttributeError | LookupError)):
        notes.append(
            "`statistic` got one column at a time, as a 1-D array. To give it whole rows of your "
            "own frame, series or matrix, write rs.rows(function)."
        )
    for note in notes:
        if note not in getattr(error, "__notes__", ()):
            error.add_note(note)
