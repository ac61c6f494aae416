"""Runs the CUDA source on the CPU, one thread at a time, behind the real launch code."""

import ctypes
import re
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import array_api_compat.numpy
import numpy as np

from reshuffle._backends import cuda
from reshuffle._backends.base import Backend

PRELUDE = """
#include <cmath>
#define __global__
#define __device__
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
static int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
static void atomicAdd(int* at, int value) { *at += value; }
"""
# Threads run backwards, so that a kernel can't lean on their order unnoticed.
LAUNCHER = """
extern "C" void launch_{name}(unsigned grid, unsigned block, {parameters}) {{
    blockDim.x = block;
    for (blockIdx.x = grid; blockIdx.x--;)
        for (threadIdx.x = block; threadIdx.x--;) {name}({names});
}}
"""
DTYPES = {"i64": np.int64, "u64": np.uint64, "int": np.int32, "double": np.float64, "bool": bool}


@cache
def kernels():
    """Each kernel's parameters, as (C type, name), by its name."""
    command = ["g++", "-E", "-P", "-x", "c++", "-"]
    expanded = subprocess.run(
        command, input=cuda.source(), text=True, capture_output=True, check=True
    ).stdout
    found = re.findall(r"__global__ void (\w+)\(([^)]*)\)", expanded)
    return {name: [p.strip().rsplit(" ", 1) for p in text.split(",")] for name, text in found}


@cache
def library():
    launchers = [
        LAUNCHER.format(
            name=name,
            parameters=", ".join(map(" ".join, parameters)),
            names=", ".join(name for _, name in parameters),
        )
        for name, parameters in kernels().items()
    ]
    with TemporaryDirectory() as folder:
        path = Path(folder) / "kernels.so"
        flags = ["-O2", "-std=c++17", "-shared", "-fPIC", "-Wall", "-Werror"]
        text = PRELUDE + cuda.source() + "".join(launchers)
        subprocess.run(
            ["g++", *flags, "-o", path, "-x", "c++", "-"], input=text, text=True, check=True
        )
        return ctypes.CDLL(str(path))


def c_argument(declared, value):
    """CuPy passes bytes as they are, so each must have exactly the declared type."""
    dtype = DTYPES[declared.removeprefix("const ").rstrip("*")]
    assert value.dtype == dtype, f"{value.dtype} passed as {declared}"
    if declared.endswith("*"):
        assert isinstance(value, np.ndarray)
        assert value.flags.c_contiguous
        return ctypes.c_void_p(value.ctypes.data)
    assert isinstance(value, np.generic)
    return np.ctypeslib.as_ctypes_type(dtype)(value.item())


class ShimBackend(cuda.CudaBackend):
    """The CUDA backend, with NumPy standing in for CuPy, behind the same wrappers."""

    normal_cdf, normal_quantile = Backend.normal_cdf, Backend.normal_quantile
    free_bytes, wait = Backend.free_bytes, Backend.wait

    def __init__(self):
        super().__init__(array_api_compat.numpy, "cpu")
        object.__setattr__(self, "launches", [])

    def to_host(self, x):
        return x

    def empty(self, shape, dtype):
        return np.full(shape, 77, dtype)  # Shows up whatever a kernel forgets to write.

    def function(self, kernel):
        def launch(grid, block, args):
            assert 0 < grid[0] < 2**31
            assert 0 < block[0] <= 1024
            self.launches.append(kernel)
            declared = (kind for kind, _ in kernels()[kernel])
            c_args = [c_argument(*pair) for pair in zip(declared, args, strict=True)]
            getattr(library(), f"launch_{kernel}")(grid[0], block[0], *c_args)

        return launch
