"""Builds the CUDA extension for the CPU, against tests/emulation."""

import hashlib
import importlib.util
import os
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
CSRC, EMULATION, BUILD = ROOT / "csrc", ROOT / "tests/emulation", ROOT / "build/emulation"
CUDA_SOURCES = sorted(CSRC.glob("*/*.cu"))
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def _made(suffix, inputs, command):
    """The file that `command(path)` makes, kept for as long as its inputs stay the same."""
    digest = hashlib.sha256(
        repr(command("")).encode() + b"".join(each.read_bytes() for each in inputs)
    )
    path = BUILD / f"{digest.hexdigest()[:16]}{suffix}"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        subprocess.run(command(partial), check=True)
        partial.replace(path)
    return path


def build(*, sanitize=False, replaced=None):
    """The extension's path. `replaced` is a source that stands in for the one of the same name."""
    import pybind11

    headers = sorted([*CSRC.rglob("*.h"), *CSRC.rglob("*.cuh"), *EMULATION.glob("*.h")])
    includes = (CSRC, EMULATION, pybind11.get_include(), sysconfig.get_path("include"))
    checks = SANITIZERS if sanitize else ()

    def compiled(source):
        source = replaced if replaced and replaced.name == source.name else source
        # The binding code is slow to compile, and is not what is under test.
        flags = ("-O0",) if source.name == "cuda_module.cpp" else ("-O1", *checks)
        return _made(
            ".o",
            [source, *headers],
            lambda out: [
                *(
                    "g++",
                    "-std=c++20",
                    "-fPIC",
                    "-fvisibility=hidden",
                    "-fno-strict-aliasing",
                    *flags,
                ),
                *("-DPIPEOPS_CUDA", '-DPIPEOPS_DEVICE="cpu"', *(f"-I{each}" for each in includes)),
                *("-x", "c++", "-c", source, "-o", out),
            ],
        )

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(
            pool.map(compiled, [*CUDA_SOURCES, CSRC / "cuda_module.cpp", EMULATION / "fibers.cpp"])
        )
    return _made(".so", objects, lambda out: ["g++", "-shared", *checks, *objects, "-o", out])


@cache
def module():
    """The emulated extension, or the build that PIPEOPS_EMULATED_BUILD names."""
    spec = importlib.util.spec_from_file_location(
        "emulated._cuda", os.environ.get("PIPEOPS_EMULATED_BUILD") or build()
    )
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
