"""The GPU back ends on tensors that live on the device, or in emulation where that makes sense."""

import pytest
import torch

import pipeops
from pipeops.ops import _backend, _gpu
from support.backends import DEVICE, GPU_KERNELS, HAS_GPU
from support.compare import as_tuple, assert_near, expected, with_gradients
from support.samples import SAMPLES

on_each = pytest.mark.parametrize("kernels", GPU_KERNELS, indirect=True)
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
each_operator = pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if each.traced], ids=lambda sample: sample.name
)


def on_device(sample, device=DEVICE, **size):
    return [each.to(device) for each in sample.inputs(torch.float32, **size)]


def assert_right(sample, results, inputs):
    wanted = expected(sample.call, [each.cpu() for each in inputs])
    assert_near([each.cpu() for each in results], wanted[: len(results)], sample.tolerance32)


@needs_gpu
@on_each
@each_operator
def test_work_is_ordered_on_a_side_stream(kernels, sample):
    def step(inputs, wait):
        # A kernel on any other stream would run during a wait, and read what is not there yet.
        wait()
        leaves = [(each + 0).requires_grad_() for each in inputs]
        y = as_tuple(sample.call(*leaves))[0]
        wait()
        return y.detach(), *torch.autograd.grad(y, leaves, 2 * y.detach())

    inputs = on_device(sample)
    wanted = step(inputs, lambda: None)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        results = step(inputs, lambda: torch.cuda._sleep(100_000_000))
    torch.cuda.synchronize()
    assert_near(results, wanted, 1e-5)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
@on_each
@each_operator
def test_a_second_gpu(kernels, sample):
    inputs = on_device(sample, "cuda:1")
    assert_right(sample, with_gradients(sample.call, inputs), inputs)
    assert torch.cuda.current_device() == 0


@needs_gpu
@on_each
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_capture_in_a_graph(kernels, sample):
    # VMD's backward reads the number of sweeps on the host.
    differentiate = not sample.name.startswith("vmd")
    inputs = [each.requires_grad_(differentiate) for each in on_device(sample)]

    def step():
        outputs = as_tuple(sample.call(*inputs))
        grads = (
            torch.autograd.grad(outputs[0], inputs, outputs[0].detach()) if differentiate else ()
        )
        return [each.detach() for each in (*outputs, *grads)]

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    for each, values in zip(inputs, on_device(sample), strict=True):
        each.detach().copy_(values)
    graph.replay()
    assert_near(captured, step(), 1e-5)


@on_each
@each_operator
def test_misaligned_and_gapped_views(kernels, sample):
    def shifted(tensor):
        last = tensor.mT if tensor.ndim > 1 else tensor
        wider = torch.nn.functional.pad(last, (1, 2)).contiguous()[..., 1:-2]
        return wider.mT if tensor.ndim > 1 else wider

    inputs = [shifted(each) for each in on_device(sample, batch=2, length=140)]
    assert_right(sample, with_gradients(sample.call, inputs), inputs)


@needs_gpu
@on_each
@each_operator
def test_a_row_past_two_to_the_31(kernels, sample):
    if torch.cuda.mem_get_info()[0] < 10e9:
        pytest.skip("it needs 10 GB")
    first, *rest = on_device(sample, batch=2)
    first = first[:, 0] if sample.widens else first  # so that no reshape copies it
    far = first.new_empty_strided(first.shape, (2**31 + 8, *first.stride()[1:])).copy_(first)
    assert_right(sample, with_gradients(sample.call, [far, *rest]), [first, *rest])


@needs_gpu
@each_operator
def test_the_default_back_end_compiles(sample):
    torch.compiler.reset()
    inputs = on_device(sample)
    assert_right(
        sample,
        with_gradients(torch.compile(sample.call, fullgraph=True, dynamic=True), inputs),
        inputs,
    )


@on_each
def test_backward_stays_on_the_back_end_of_forward(kernels, monkeypatch):
    forced, used = _backend.choice.name, []
    for name in GPU_KERNELS:
        run = getattr(_gpu, f"run_{name}")
        monkeypatch.setattr(
            _gpu, f"run_{name}", lambda *given, name=name, run=run: used.append(name) or run(*given)
        )
    y = pipeops.scalogram(torch.randn(64, device=DEVICE, requires_grad=True), [0.1], width=2)
    with pipeops.use_backend("reference"):
        y.sum().backward()
    assert used == [forced, forced]


@pytest.mark.parametrize(
    ("obstacle", "chosen"), [(None, "cuda"), ("the driver is too old", "triton")]
)
def test_a_card_that_the_build_cannot_serve_gets_triton(monkeypatch, obstacle, chosen):
    class OnGpu:
        is_cpu, device = False, torch.device("cuda", 0)

    monkeypatch.setattr(_gpu, "HAS_TRITON", True)
    monkeypatch.setattr(_gpu, "cuda_obstacle", lambda device: obstacle)
    assert _backend.backend_for(OnGpu()) == chosen
