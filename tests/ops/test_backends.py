import os
import subprocess
import sys

import pytest
import torch

import pipeops
from pipeops.ops._cache import SizedCache


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_an_unusable_back_end_is_refused_with_the_cause(monkeypatch):
    monkeypatch.setattr("pipeops.ops._gpu.cuda_obstacle", lambda device: "no nvcc")
    with pytest.raises(ValueError, match=r"'tpu'.*reference"), pipeops.use_backend("tpu"):
        pass
    with (
        pytest.raises(RuntimeError, match=r"'cuda' is not available: no nvcc"),
        pipeops.use_backend("cuda"),
    ):
        pass
    with pytest.raises(ValueError, match=r"'mmx'.*baseline"), pipeops.use_instruction_set("mmx"):
        pass


def test_forcing_ends_with_the_block_but_backward_keeps_it():
    x = torch.randn(32, requires_grad=True)
    with pipeops.use_backend("reference"):
        forced = pipeops.cwt(x, [0.1])
    assert "pipeops" not in forced.grad_fn.name()
    assert "pipeops" in pipeops.cwt(x, [0.1]).grad_fn.name()


def test_a_missing_extension_warns_once_with_the_cause():
    done = run_python(
        "import sys, warnings; sys.modules['pipeops._cpu_baseline'] = None\n"
        "import torch, pipeops; warnings.simplefilter('always')\n"
        "for _ in range(2): y = pipeops.deform_sample1d(torch.ones(1, 1, 2), *torch.ones(2, 1, "
        "1, 1, 2))\n"
        "print(y.tolist())"
    )
    assert done.stdout.strip() == "[[[1.0, 0.0]]]"
    assert done.stderr.count("slow reference") == 1
    assert "_cpu_baseline" in done.stderr


def test_the_operators_load_nothing_heavy_and_obey_the_environment():
    done = run_python(
        "import sys, torch; before = set(sys.modules); import pipeops\n"
        "pipeops.cwt(torch.ones(9), [0.1]); "
        "print(pipeops.instruction_set(), *set(sys.modules) - before)",
        PIPEOPS_INSTRUCTION_SET="baseline",
    )
    chosen, *loaded = done.stdout.split()
    assert chosen == "baseline"
    heavy = {"scipy", "sklearn", "pandas", "accelerate", "soundfile", "matplotlib", "torch._dynamo"}
    assert not heavy & set(loaded)


def _scalograms(batch):
    return pipeops.scalogram(torch.stack(batch), [0.1, 0.2], width=4)


def test_kernels_run_in_a_loader_worker_after_the_parent_used_threads():
    signals = list(torch.randn(4, 20_000))
    wanted = _scalograms(signals)
    loader = torch.utils.data.DataLoader(
        signals, 4, num_workers=1, collate_fn=_scalograms, timeout=60
    )
    assert torch.equal(next(iter(loader)), wanted)


def test_the_plan_cache_is_bounded_in_entries_and_bytes():
    made = []
    cache = SizedCache(
        lambda size: made.append(size) or torch.zeros(size, dtype=torch.uint8), 3, 100
    )
    for size in (1, 1, 2, 3, 4, 1, 500, 500, 60, 70, 70, 60):
        assert len(cache(size)) == size
        assert cache.nbytes <= max(size, 100)
    assert made == [1, 2, 3, 4, 1, 500, 60, 70, 60]
