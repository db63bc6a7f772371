"""Proves and times the GPU kernels: `python bench/on_gpu.py [--out FILE] [--dry-run]`.

It needs no network, and ends within ten minutes. It builds in place, so it needs CMake, nvcc,
pytest, Hypothesis and pybind11's CMake files. A step that fails or runs out of time is recorded,
and the rest go on. A dry run tries the same steps with no GPU.
"""

import argparse
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/in-place"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-m", ""]
CONTRACT, DEVICE = "tests/ops/test_contract.py", "tests/gpu/test_device.py"
SHARES = 5
# Triton spends its tests' time compiling, which several processes can share.
SPREAD = {"cuda": [], "triton": ["-n", "3"] if importlib.util.find_spec("xdist") else []}
TIMING = [sys.executable, "bench/gpu_timing.py"]
FAR = "two_to_the_31"  # These tests need most of the card's memory
CASES = [f"tests/ops/test_{name}.py" for name in ("cwt", "scalogram", "deform", "scan", "vmd")]


def step(name, limit, *commands):
    """Runs commands in turn, for at most `limit` seconds in all."""
    paths = [str(ROOT / "python"), str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "2"}
    start, printed, outcome = time.monotonic(), "", "passed"
    for command in commands:
        if not shutil.which(command[0]):
            outcome = f"{command[0]} is not installed"
            break
        with subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                printed += process.communicate(timeout=start + limit - time.monotonic())[0]
                outcome = "failed" if process.returncode else "passed"
            except subprocess.TimeoutExpired:
                # An interrupt first, so that pytest prints the failures that it has so far.
                os.killpg(process.pid, signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(4)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                printed += process.communicate()[0]
                outcome = "ran out of time"
        if outcome != "passed":
            break
    seconds = round(time.monotonic() - start)
    print(f"{name}: {outcome} ({seconds} s)", flush=True)
    return {"step": name, "outcome": outcome, "seconds": seconds, "output": printed[-20_000:]}


def build_commands(architecture, cuda):
    pybind11 = importlib.util.find_spec("pybind11")
    found = (
        [f"-Dpybind11_DIR={Path(pybind11.origin).parent}/share/cmake/pybind11"] if pybind11 else []
    )
    settings = [
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DPIPEOPS_CUDA={cuda}",
        "-DCMAKE_CUDA_FLAGS=-lineinfo",
    ]
    return [
        [
            "cmake",
            "-S",
            ROOT,
            "-B",
            BUILD,
            *settings,
            *found,
            f"-DCMAKE_CUDA_ARCHITECTURES={architecture}",
            f"-DPython_EXECUTABLE={sys.executable}",
        ],
        ["cmake", "--build", BUILD, "--parallel", str(os.cpu_count())],
        ["cmake", "--install", BUILD, "--prefix", ROOT / "python"],
    ]


def checks(dry_run):
    """Yields the steps that can share the card. A dry run keeps to one sample, in emulation."""
    only = " and deform and seven and float64" if dry_run else ""
    # The contract runs in deterministic mode, so the second test is there for the atomics.
    values = [
        *PYTEST,
        f"{CONTRACT}::test_values_and_gradients",
        f"{DEVICE}::test_misaligned_and_gapped_views",
        "tests/ops/test_scan.py::test_shapes_that_a_gpu_cuts_up_differently_in_float32",
        "-k",
        f"cuda and not float16{only}",
    ]
    # The test of any division would have Triton compile hundreds of variants.
    cases = {"cuda": "cuda", "triton": "not any_division"}
    if dry_run:
        cases = dict.fromkeys(cases, "by_hand")
    groups = ["deform"] if dry_run else ["cwt or scalogram", "deform", "scan", "vmd"]
    for backend in ("cuda", "triton"):
        for operators in groups:
            yield (
                f"contract, {backend}, {operators}",
                [
                    *PYTEST,
                    *SPREAD[backend],
                    CONTRACT,
                    "-k",
                    f"{backend} and ({operators}) and not {FAR}{only}",
                ],
            )
        yield (
            f"cases, {backend}",
            [*PYTEST, *SPREAD[backend], *CASES, "-k", f"{backend} and {cases[backend]}"],
        )
    left_out = " and not misaligned" if dry_run else ""
    yield "graphs and devices", [*PYTEST, DEVICE, "-k", f"not {FAR}{left_out}"]
    for share in range(0 if dry_run else SHARES):
        # This leaves their kernels compiled for the timing.
        yield f"workloads, share {share}", [*TIMING, "--share", str(share), str(SHARES)]
    for tool in ("memcheck", "racecheck"):
        # With the cache off, each tensor has its own allocation, whose ends memcheck can see.
        sanitizer = [
            "env",
            "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
            "compute-sanitizer",
            f"--tool={tool}",
            "--error-exitcode=1",
            "--kernel-name",
            "kns=pipeops",
        ]
        yield tool, values if dry_run else [*sanitizer, *values]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-results.json"))
    parser.add_argument("--dry-run", action="store_true")
    arguments = parser.parse_args()
    dry_run = arguments.dry_run
    if not dry_run and not torch.cuda.is_available():
        parser.error("torch sees no GPU; pass --dry-run to try the script without one")
    results = {
        "card": "none: a dry run" if dry_run else torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "steps": [],
        "timings": [],
    }

    def record(result):
        results["steps"].append(result)
        arguments.out.write_text(json.dumps(results, indent=1))

    patience = 5 if dry_run else 1
    major, minor = (9, 0) if dry_run else torch.cuda.get_device_capability()
    # The CPU part is built first, so that Triton can be tried even if the CUDA build fails.
    for name, cuda in (("build for the CPU", "OFF"), ("build with CUDA", "ON")):
        record(step(name, 60 * patience, *build_commands(f"{major}{minor}-real", cuda)))
    # All else rests on the static runtime sharing torch's streams and device, so that comes first.
    available = "import pipeops; assert not (cause := pipeops.backends()['cuda']), cause"
    streams = [*PYTEST, DEVICE, "-k", "cuda and (side_stream or second_gpu)"]
    record(
        step(
            "static runtime",
            30 * patience,
            [sys.executable, "-c", "import pipeops._cuda" if dry_run else available],
            streams,
        )
    )
    with ThreadPoolExecutor(1 if dry_run else 24) as pool:
        for result in pool.map(
            lambda check: step(check[0], 235 * patience, check[1]), checks(dry_run)
        ):
            record(result)
    only = " and deform" if dry_run else ""
    far = [*PYTEST, CONTRACT, DEVICE, "-k", f"{FAR} and (cuda or triton){only}"]
    record(step("rows past 2^31", 60 * patience, far))
    timing = step("timing", 150 * patience, [*TIMING, "--dry-run"] if dry_run else TIMING)
    for line in timing["output"].splitlines():
        with suppress(json.JSONDecodeError):
            results["timings"].append(json.loads(line))
            print(line)
    record(timing)
    return any(result["outcome"] != "passed" for result in results["steps"])


if __name__ == "__main__":
    sys.exit(main())
