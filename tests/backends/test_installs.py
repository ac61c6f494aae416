"""Kernels in installs that are locked down, edited, or started many times at once."""

import os
import shutil
from pathlib import Path

from processes import output, posix, script

import reshuffle as rs

SMALL_TEST = "import reshuffle as rs; print(rs.one_sample_test(range(1, 9)).pvalue)"


@posix
def test_an_install_with_nowhere_to_write(tmp_path):
    # Files in place of folders stop even root from writing.
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(rs.__file__).parent, tmp_path / "reshuffle", ignore=ignore)
    (package / "_backends" / "cpu" / "__pycache__").touch()
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    assert float(output(script(SMALL_TEST, PYTHONPATH=str(tmp_path), **nowhere))) == 2 / 256
    assert not list(tmp_path.rglob("*.nbc"))


def test_cached_kernels_load_without_the_compiler_until_any_of_their_files_changes(tmp_path):
    package = shutil.copytree(Path(rs.__file__).parent, tmp_path / "reshuffle")
    code = SMALL_TEST + "; import sys; print('numba.np.arraymath' in sys.modules)"

    def run():
        return output(script(code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR="")).split()

    run()
    assert run() == [str(2 / 256), "False"]
    with (package / "_backends" / "cpu" / "vectors.py").open("a") as helpers:
        helpers.write("# A change.\n")
    assert run() == [str(2 / 256), "True"]


def test_several_processes_compile_at_once(tmp_path):
    together = [script(SMALL_TEST, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    answers = [*map(output, together), output(script(SMALL_TEST, NUMBA_CACHE_DIR=str(tmp_path)))]
    assert list(map(float, answers)) == [2 / 256] * 4
