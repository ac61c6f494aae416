"""`python -m reshuffle`: a small analysis, which also shows where the library runs."""

import sys
import time
from importlib.resources import files

import numpy as np

import reshuffle as rs
from reshuffle._backends.selection import place


def main() -> None:
    lines = files("reshuffle").joinpath("data/plant_growth.csv").read_text("utf-8").splitlines()
    control, _, treated = np.loadtxt(lines, delimiter=",", unpack=True)

    def analyse() -> tuple[rs.PermutationTestResult, rs.BootstrapResult, rs.JackknifeResult]:
        return (
            rs.two_sample_test(treated, control, n_resamples=np.inf),
            rs.bootstrap((treated, control), "mean", rng=1),
            rs.jackknife((treated, control), "mean"),
        )

    start = time.perf_counter()
    analyse()
    warm = time.perf_counter()
    test, boot, jack = analyse()
    stop = time.perf_counter()
    low, high = boot.confidence_interval
    print(
        "Do treated plants weigh more? Dried weights of 10 treated and 10 control plants.\n"
        "Data: Dobson (1983), An Introduction to Statistical Modelling (R's PlantGrowth).\n\n"
        f"Difference in means  {test.estimate:.3f}\n"
        f"Permutation test     {test.about.label} = {test.statistic:.3f}, p = {test.pvalue:.4f}, "
        f"exact over {test.n_resamples:,} relabellings\n"
        f"Bootstrap            95% {boot.method} interval {low:.3f} to {high:.3f}, "
        f"from {boot.n_resamples:,} resamples\n"
        f"Jackknife            standard error {jack.standard_error:.3f}\n\n"
        f"Time     {(stop - warm) * 1e3:.1f} ms ({warm - start:.1f} s on the first run, which "
        "compiles or loads the kernels)\n"
        f"Backend  {test.backend}, because {place([treated], None, 0).reason}"
    )
    for name, status in rs.available_backends().items():
        print(f"  {name}: {'available' if status else 'not available'}. {status.reason}")


if __name__ == "__main__":
    try:
        main()
    except (rs.BackendUnavailableError, ValueError) as error:  # From RESHUFFLE_BACKEND.
        sys.exit(str(error))
