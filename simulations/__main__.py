"""Simulates error rates, coverage and power, and prints a record of each setting."""

import argparse
import warnings
from importlib import import_module

from simulations import records, summary

# In the order of the validity table.
SCRIPTS = (
    "sweep named inversion anova panels experiments metrics maps moderated stopping tables "
    "distances classifiers replication"
)
STUDIES = {name: import_module(f"simulations.{name}").STUDIES for name in SCRIPTS.split()}
DESIGNS = [
    (script, name, title)
    for script, studies in STUDIES.items()
    for name, study in studies.items()
    for title in study.designs
]


def run(script, name, title, simulations=None):
    study, source = STUDIES[script][name], {"script": script, "study": name, "design": title}
    with warnings.catch_warnings(action="ignore"):
        return [
            source | x for x in study.run(study.designs[title], simulations or study.simulations)
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", nargs="?", choices=STUDIES, help="by default, all")
    parser.add_argument("--only", default="", help='text that "study: design" must hold')
    parser.add_argument("--simulations", type=int, help="data sets, rounded up to whole chunks")
    parser.add_argument("--write", action="store_true", help="update records.csv and the docs")
    args = parser.parse_args()
    chosen = [x for x in DESIGNS if args.script in (None, x[0]) and args.only in ": ".join(x[1:])]
    if not chosen:
        parser.error(f"no study or design has {args.only!r} in its name")
    for design in chosen:
        new = run(*design, args.simulations)
        print(*map(summary.line, new), sep="\n", flush=True)
        if args.write:
            records.write(records.replaced(records.read(), new, DESIGNS))
    if args.write:
        summary.write()


if __name__ == "__main__":
    main()
