"""Times each job beside its peer, checks that their answers agree, and writes the ratios.

Run it through `ci/bench`, which sets up the peers.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import reshuffle as rs
from benchmarks import (  # noqa: F401 (add jobs)
    anova,
    costs,
    decoding,
    distances,
    experiments,
    maps,
    metrics,
    regression,
    stopping,
    tables,
    variations,
    wide,
)
from benchmarks.jobs import CPU_JOBS
from benchmarks.timing import race, seconds, shown, times
from doctools.pages import DOCS, replace_section
from reshuffle._engine.threads import available_cores

PEERS = [*CPU_JOBS, *wide.JOBS, *tables.JOBS, *distances.JOBS]
HEADLINES = (
    "^`two_sample_test`, mean, 500|(mean|median), BCa, n = 10,000$|stationary blocks of 20|"
    "^`one_sample_test`, t, max-t|^cluster mass, t, 20|logistic, 200 × 20"
)
# They keep numba, NumPy and OpenBLAS to AVX2.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+fma,+popcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}
ON_AVX2 = "Without AVX-512"
SECTIONS = {
    "Against other libraries": PEERS,
    ON_AVX2: [job for job in PEERS if re.search(HEADLINES, job.title)],
    "`stop_after=50`, with 20,000 features and 10⁷ resamples": stopping.JOBS,
    "What the defaults cost": costs.DEFAULTS,
    "What `confidence_level` costs": costs.INTERVALS,
    "What the slowest variation costs": variations.JOBS,
    "What other keywords cost": costs.OTHERS,
}
SCALES = 0.1, 10
HEADER = [
    "| Job | Beside | Its time | Our time | Ratio | Target | At 0.1× the size | At 10× the size |",
    "|---|---|--:|--:|--:|--:|--:|--:|",
]


def raced(job, scale):
    """The peer's time, ours, and their ratio."""
    match = job.at(round(job.size * scale))
    ours, peer = race(match, budget=0.3 if job.is_cost else 0.6)
    value = ours / peer if job.is_cost else peer / ours
    missed = job.target and (round(value, 1) > job.target if job.is_cost else value < job.target)
    cell = times(value) + " as long" * job.is_cost + f": {match.note}" * bool(match.note)
    return shown(peer), shown(ours), cell + " (missed)" * bool(missed)


def row(job, scaled):
    others = [
        raced(job, scale)[-1] if scaled and job.scales and (job.grows or scale < 1) else ""
        for scale in SCALES
    ]
    target = f"{'≤ ' * job.is_cost}{job.target:,g}×" if job.target else ""
    return "| " + " | ".join([job.title, job.peer, *raced(job, 1), target, *others]) + " |"


def row_on_avx2(job):
    only = f"^Against other libraries: {re.escape(job.title)}$"
    command = [sys.executable, "-m", "benchmarks.cpu", "--only", only, "--one-size"]
    printed = subprocess.check_output(command, env=os.environ | AVX2, encoding="utf-8")
    return next(line for line in printed.splitlines() if line.startswith("|"))


def startup():
    """A new process: import, then one small test."""
    data = "x, y = [1.2, 3.4, 2.2, 5.1, 0.3, 2.9] * 3, [2.5, 4.4, 6.1, 3.3, 5.2] * 3"
    ours = f"import reshuffle as rs; {data}; rs.two_sample_test(x, y)"
    peer = (
        f"from scipy import stats; {data}; "
        "stats.permutation_test((x, y), lambda x, y, axis: x.mean(axis) - y.mean(axis))"
    )
    cold = (
        "import os, tempfile; cache = tempfile.TemporaryDirectory(); "
        f"os.environ['NUMBA_CACHE_DIR'] = cache.name; {ours}"
    )
    times = [
        seconds(lambda code=code: subprocess.run([sys.executable, "-c", code], check=True), 3)[0]
        for code in (ours, peer, cold)
    ]
    return (
        f"A new process that imports the library and runs one small test takes {shown(times[0])}, "
        f"against {shown(times[1])} with SciPy. The first one ever also compiles, and takes "
        f"{times[2] - times[0]:.1f} s more."
    )


def hardware():
    peers = {job.peer.lower() for job in PEERS if not job.peer.startswith("Generator")}
    names = (
        re.findall(r"model name\s*: (.*)", info.read_text())
        if (info := Path("/proc/cpuinfo")).exists()
        else []
    )
    versions = ", ".join(
        f"{name} {version(name)}"
        for name in ("numpy", "numba", *sorted(peers - {"reshuffle", "numpy"}))
    )
    return (
        f"Measured on {available_cores()} cores of an {(names or [platform.machine()])[0]}, with "
        f"Python {platform.python_version()}, reshuffle {rs.__version__}, {versions}."
    )


def written():
    """The page's rows, by section, job and peer."""
    rows, section = {}, None
    for line in (DOCS / "speed.md").read_text("utf-8").splitlines():
        if heading := re.match(r"\| \*\*(.*)\*\* \|", line):
            section = heading[1]
        rows[section, *line[2:].split(" | ")[:2]] = line
    return rows


def table(rows):
    yield from HEADER
    for section, jobs in SECTIONS.items():
        yield f"| **{section}** |" + " |" * 7
        yield from filter(None, (rows.get((section, job.title, job.peer)) for job in jobs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the jobs whose 'section: title' matches")
    parser.add_argument("--one-size", action="store_true", help="leave out the other two sizes")
    parser.add_argument("--write", action="store_true", help="put their rows in docs/speed.md")
    args, rows = parser.parse_args(), written()
    warnings.simplefilter("ignore")
    for section, jobs in SECTIONS.items():
        for job in (x for x in jobs if re.search(args.only, f"{section}: {x.title}")):
            line = row_on_avx2(job) if section == ON_AVX2 else row(job, not args.one_size)
            print(line, flush=True)
            rows[section, job.title, job.peer] = line
            if args.write:
                replace_section("speed.md", "table", table(rows))
    if args.write:
        replace_section("speed.md", "machine", [startup(), "", hardware()])


if __name__ == "__main__":
    main()
