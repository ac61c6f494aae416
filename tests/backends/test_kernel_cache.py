"""Whatever happens to the cache of compiled kernels, calls answer rightly and the cache heals."""

import errno
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from packaging.requirements import Requirement
from repository import ROOT

from reshuffle._backends.cpu import cache, jit

LARGE = np.arange(2.0**18)


def double(x):
    return x + x


def size(x):
    return x.size


def look_up(at):
    return LARGE[at]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "KERNELS", {})
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "reshuffle-kernels"


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def compiles(x=1.5, kernel=None):
    """Whether a call compiles. A new kernel knows only what is on disk, as in a new process."""
    with numba.core.event.install_recorder("numba:compile") as compilations:
        answer = (kernel or jit.kernel(double))(x)
    assert (answer, type(answer)) == (x + x, type(x))
    return bool(compilations.buffer)


def test_each_signature_is_compiled_once():
    assert [compiles(x) for x in (1.5, 2, 1.5, 2)] == [True, True, False, False]


def test_arrays_that_differ_in_any_way_have_files_of_their_own(folder):
    frozen = np.ones((2, 2))
    frozen.flags.writeable = False
    square = np.ones((2, 2))
    arrays = square, square.T, np.ones((2, 4))[:, ::2], square[0], square.view(np.int64), frozen
    for x in arrays:
        assert jit.kernel(size)(x) == x.size
    assert len(files(folder)) == len(arrays)


@pytest.mark.skipif(os.name != "posix", reason="it needs a limit on the size of files")
def test_a_call_answers_when_the_disk_takes_no_more(tmp_path):
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "import reshuffle as rs; print(rs.one_sample_test(range(1, 9)).pvalue)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert float(subprocess.check_output([sys.executable, "-Bc", code], env=environment)) == 2 / 256
    assert not files(tmp_path)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EIO])
@pytest.mark.parametrize("step", ["mkdir", "replace"])
def test_a_failed_write_leaves_nothing_behind(step, number, tmp_path, monkeypatch):
    def refuse(*args, **options):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, step, refuse)
        assert compiles()
    assert not files(tmp_path)
    assert [compiles(), compiles()] == [True, False]


def flipped(content):
    at = content.index(b"double", len(content) // 4)
    return content[:at] + b"t" + content[at + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: bytes(len(x)), flipped]
)
def test_a_damaged_file_is_replaced(damage, tmp_path):
    compiles()
    for path in files(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_file_with_another_signatures_code_is_replaced(tmp_path):
    compiles(1.5), compiles(2)
    first, second = tmp_path.rglob("*.nbc")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert [compiles(x) for x in (1.5, 2, 1.5, 2)] == [True, True, False, False]


def test_numbas_own_files_are_never_read(tmp_path):
    numba.njit(cache=True)(double)(1.5)
    for path in files(tmp_path):
        path.write_bytes(b"poison")
    assert [compiles(), compiles()] == [True, False]


def test_a_writer_that_is_overtaken_loses_nothing(monkeypatch):
    replace = os.replace

    def overtaken(*paths):
        monkeypatch.setattr(os, "replace", replace)
        assert [compiles(2), compiles(1.5)] == [True, True]
        replace(*paths)

    monkeypatch.setattr(os, "replace", overtaken)
    assert compiles(1.5)
    assert [compiles(2), compiles(1.5)] == [False, False]


def test_the_folder_may_vanish_at_any_time(tmp_path, monkeypatch):
    kernel, replace = jit.kernel(double), os.replace

    def too_late(*paths):
        shutil.rmtree(tmp_path / "cache")
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", too_late)
        assert compiles(1.5, kernel)
    assert [compiles(2, kernel), compiles(2)] == [True, False]


def test_the_users_folder_serves_when_the_packages_cannot(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "_HERE", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    (tmp_path / "__pycache__").touch()
    assert [compiles(), compiles()] == [True, False]
    assert len(files(tmp_path / "user")) == 1


def test_a_cache_that_cannot_be_written_is_still_read(monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    compiles()
    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert not compiles()


def test_versions_share_a_folder_until_the_oldest_files_must_go(folder, monkeypatch):
    def compiles_in(build):
        monkeypatch.setattr(cache, "_BUILD", build)
        return compiles()

    assert [compiles_in(build) for build in "abab"] == [True, True, False, False]
    monkeypatch.setattr(cache, "MOST_BYTES", 2.5 * files(folder)[0].stat().st_size)
    shutil.copy(files(folder)[0], folder / "killed.draft.nbc")
    (folder / "notes.txt").touch()
    for path in files(folder):
        os.utime(path, (0, 0))
    assert [compiles_in(build) for build in "cdcd"] == [True, True, False, False]
    assert sorted(path.name.partition("-")[0] for path in files(folder)) == [
        "double", "double", "notes.txt",
    ]  # fmt: skip


def test_code_that_holds_an_address_is_not_saved(tmp_path):
    assert jit.kernel(look_up)(5) == 5
    assert not files(tmp_path)


def test_numba_is_bounded_above():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    needs = {each.name: each for each in map(Requirement, project["project"]["dependencies"])}
    allowed = needs["numba"].specifier
    assert "<" in {clause.operator for clause in allowed}
    assert all(version in allowed for version in ("0.60.0", "0.61.2", numba.__version__))
