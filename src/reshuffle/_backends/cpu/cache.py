"""Compiled kernels on disk. A fault here costs a compilation, and never fails a call.

numba's own cache numbers its files in an index, which processes that compile at once can corrupt.
Here a file is named by a hash of all that its code depends on, so any two of one name are alike.
"""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from reshuffle._backends import constants, skew

# A folder's limit. It has room for several versions, which environments may use side by side.
MOST_BYTES = 2**27

_HERE = Path(__file__).parent
# A kernel holds the code of its helpers and constants, whatever file they are in.
_SOURCES = [*sorted(_HERE.glob("*.py")), Path(constants.__file__), Path(skew.__file__)]
_BUILD = (
    hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest(),
    sys.version,
    *(library.__version__ for library in (numba, llvmlite, np)),
)


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "reshuffle-kernels")]
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # With no home, "~" stays as it is, and would become a folder in the working one.
    places = [_HERE / "__pycache__", *([Path(user)] if os.path.isabs(user) else [])]
    return [place / "reshuffle-kernels" for place in places]


def _seal(name: str, payload: bytes) -> bytes:
    """What a sound file starts with. Damaged machine code would load, then crash or mislead."""
    return hashlib.sha256(name.encode() + payload).digest()


def _read(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            seal, payload = content[:32], content[32:]
            if seal == _seal(name, payload):
                return payload
    return None


def _write(name: str, payload: bytes) -> None:
    for folder in _folders():
        draft = folder / f"{os.urandom(8).hex()}.draft.nbc"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_seal(name, payload) + payload)
            draft.replace(folder / name)
            _trim(folder)
            return
        except OSError:
            with suppress(OSError):
                draft.unlink()


def _trim(folder: Path) -> None:
    """Keep the newest files that fit. The drafts of killed processes go the same way."""
    files = []
    for path in folder.glob("*.nbc"):
        with suppress(OSError):  # Another process may be trimming too.
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            with suppress(OSError):
                path.unlink()


class KernelCache:
    """One kernel's compiled forms. numba's dispatcher calls the two public methods."""

    def __init__(self, module: str, kernel: str) -> None:
        self.module, self.kernel = module, kernel

    def _name(self, arguments: tuple[Any, ...], context: Any) -> str:
        processor = context.codegen().magic_tuple()
        key = repr((_BUILD, processor, self.module, [*map(str, arguments)]))
        return f"{self.kernel}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"

    def load_overload(self, arguments: tuple[Any, ...], context: Any) -> Any:
        payload = _read(self._name(arguments, context))
        if payload is None:
            return None
        # numba would import its whole compiler here, which doubles a new process's time.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, arguments: tuple[Any, ...], compiled: Any) -> None:
        import cloudpickle

        if not compiled.library.has_dynamic_globals:  # Those are addresses in this process.
            payload = cloudpickle.dumps(compiled._reduce())
            _write(self._name(arguments, compiled.target_context), payload)
