"""Rewrite the stored answers with those of the reshuffle that is installed.

    python tests/released/rewrite.py 'two_sample/*/default*'

Do it only for new cases, or for answers that are meant to change. It prints the ids that did.
"""

import argparse
import json
from fnmatch import fnmatchcase

from released_cases import CASES, SNAPSHOTS, answer, differences, stored


def shortened(value):
    """Without the digits that differ between processors."""
    return json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.10g}"))


def main():
    parser = argparse.ArgumentParser(description="Rewrite the stored answers.")
    parser.add_argument("patterns", nargs="+", help="shell-style patterns of ids; '*' for all")
    patterns = parser.parse_args().patterns
    chosen = [name for name in CASES if any(fnmatchcase(name, x) for x in patterns)]
    if not chosen:
        parser.error("no id matches")
    answers = stored() if SNAPSHOTS.exists() else {}
    for name in chosen:
        new = answer(name)
        if name not in answers or differences(new, answers[name]):
            answers[name] = shortened(new)
            print(name)
    lines = (
        f"{json.dumps(name)}:{json.dumps(answers[name], separators=(',', ':'))}"
        for name in CASES
        if name in answers
    )
    SNAPSHOTS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
