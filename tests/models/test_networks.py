"""What every network promises."""

import pytest
import torch

from pipeops import models
from support.compare import assert_near

every_network = pytest.mark.parametrize("name", models.names())


def small(name, **changes):
    sizes = {"n_channels": 2, "n_classes": 3, "sample_rate": 4000, "n_times": 1001}
    return models.create(name, **{**sizes, **models.recipe(name).options, **changes})


@every_network
def test_a_prediction_does_not_depend_on_the_batch(name):
    network, x = (
        small(name).eval(),
        torch.randn(4, 2, 1001) * torch.tensor([1e-3, 1, 1, 50]).view(4, 1, 1),
    )
    assert_near(torch.cat([network(each[None]) for each in x]), network(x), 1e-5)


@every_network
def test_awkward_signals_give_finite_values_and_gradients(name):
    noise = torch.randn(2, 1001)
    x = torch.stack([0 * noise, (9 * noise).clamp(-1, 1), noise + 1e6, 1e-30 * noise, 1e30 * noise])
    network = small(name)
    logits = network(x)
    logits.square().sum().backward()
    assert logits.isfinite().all()
    assert all(each.grad.isfinite().all() for each in network.parameters())


@every_network
def test_compiles_and_exports(name):
    torch.compiler.reset()
    network, x = small(name).eval(), torch.randn(3, 2, 1001)
    assert_near(torch.export.export(network, (x,)).module()(x), network(x), 1e-5)
    with torch._dynamo.config.patch(allow_rnn=True):
        assert_near(torch.compile(network, fullgraph=True, backend="eager")(x), network(x), 1e-5)


@every_network
def test_runs_in_other_precisions(name):
    network, x = small(name).eval(), torch.randn(2, 2, 1001)
    wanted = network(x)
    with torch.autocast("cpu", torch.bfloat16):
        assert_near(network(x), wanted, 0.05)
    assert_near(network.double()(x.double()), wanted, 1e-4)


@every_network
def test_refusals(name):
    with pytest.raises(ValueError, match=r"3 samples is too short.*needs \d+"):
        small(name, n_times=3)
    with pytest.raises(ValueError, match=r"\(1, 2, 999\).*\(batch, 2, 1001\)"):
        small(name)(torch.zeros(1, 2, 999))
    with pytest.raises(ValueError, match="'widht'"):
        small(name, widht=3)
