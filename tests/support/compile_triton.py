"""Compiles the Triton kernels for sm_90 with no GPU, and prints each one's stack bytes as JSON.

The operators are called as usual, but each launch only compiles.
"""

import json
import re
import subprocess
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget

import pipeops
from pipeops.ops import _gpu
from support.compare import with_gradients
from support.samples import SAMPLES


class Hopper:
    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def stack_bytes(cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    return int(re.search(r"STACK:(\d+)", usage)[1])


def main():
    compiled, run = {}, triton.JITFunction.run

    def compile_only(kernel, *arguments, warmup, **settings):
        made = run(kernel, *arguments, warmup=True, **settings)
        compiled[made.hash] = (
            f"{kernel.__module__.split('.')[2]}.{kernel.__name__}",
            made.asm["cubin"],
        )

    triton.runtime.driver.set_active(Hopper())
    triton.JITFunction.run = compile_only
    _gpu.triton_obstacle = lambda device: None
    report = {}
    with pipeops.use_backend("triton"):
        for sample in SAMPLES:
            for dtype, length in [
                (torch.float32, 4410),
                *[(torch.float64, 4410), (torch.float32, 20_000)] * sample.traced,
            ]:
                with_gradients(sample.call, sample.inputs(dtype, length=length))
                main_variant = sample.traced and dtype == torch.float32
                for key, (name, cubin) in compiled.items():
                    if main_variant or key not in report:
                        report[key] = {
                            "kernel": name,
                            "main": main_variant,
                            "stack": stack_bytes(cubin),
                        }
                compiled.clear()
        # Triton turns an argument of 1 into a constant, which is another type inside the kernel.
        for sample in SAMPLES:
            if sample.name in (
                "cwt",
                "scalogram-reflect",
                "deform-seven-channels",
                "scan-constant-B",
                "vmd",
            ):
                with_gradients(sample.call, sample.inputs(torch.float32, batch=1, length=1))
    print(json.dumps(list(report.values())))


if __name__ == "__main__":
    main()
