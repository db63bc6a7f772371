import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch._inductor.config

import pipeops
import stock_parts
import vmd_rivals
from cases import Case, each_of
from support.compare import assert_near

# The papers' channels and rates. Each network has the paper's size, and reads one second.
_SIGNALS = {"cnn-gru": (1, 48_000), "cnn-mamba": (6, 5000), "sg-lvit": (1, 1_000_000)}


@dataclass(frozen=True)
class Run(Case):
    model: str
    batch: int

    def __str__(self):
        channels, rate = _SIGNALS[self.model]
        work = "a training step" if self.backward else "waveform to logits"
        return f"{self.model}, {self.batch} x {channels} x {rate:,}, {work}"

    def network(self, most_samples=math.inf):
        torch.manual_seed(0)
        channels, rate = _SIGNALS[self.model]
        samples = min(rate, most_samples)
        sizes = {"n_channels": channels, "n_classes": 5, "sample_rate": rate, "n_times": samples}
        network = pipeops.models.create(self.model, **sizes).train(self.backward)
        return network, torch.randn(self.batch, channels, samples)

    def call(self, module, forward, x):
        if not self.backward:
            return torch.no_grad()(partial(forward, x))
        optimiser = torch.optim.AdamW(module.parameters(), 1e-4, fused=True)

        def step():
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(forward(x), torch.arange(self.batch) % 5).backward()
            optimiser.step()

        return step


def _ours(case):
    network, x = case.network()
    return case.call(network, network, x)


def _check(case):
    """On a shorter window where the reference would need gigabytes. Gradients are in float64."""
    network, x = case.network(1000 if case.backward else 48_000)
    if case.backward:
        network, x = network.double(), x.double()

    def answer():
        torch.manual_seed(0)  # for dropout
        with torch.set_grad_enabled(case.backward):
            logits = network(x)
        if not case.backward:
            return logits
        grads = torch.autograd.grad(logits[:, 0].sum() + logits[0, 1], list(network.parameters()))
        return logits, torch.cat([each.flatten() for each in grads])

    ours = answer()
    with pipeops.use_backend("reference"):
        assert_near(ours, answer(), 1e-3)


def _rival(case, **options):
    torch._inductor.config.freezing = not case.backward  # folds batch norms into convolutions
    network, x = case.network()
    return case.call(*stock_parts.rebuilt(network, x, **options), x)


def _rivals(case):
    choices = {"stock parts": {}}
    if case.model == "cnn-mamba":
        choices = {"on mambapy, parallel": {}}
        if not case.backward:
            choices["on mambapy, sequential"] = {"parallel_scan": False}
    elif case.model == "cnn-gru" and not case.backward:
        choices["stock parts, compiled"] = {"compiled": ["spectral"]}
    return {name: partial(_rival, case, **options) for name, options in choices.items()}


@each_of(
    Run("cnn-gru", 1, target=3, headline="cnn-gru"),
    Run("cnn-gru", 4, backward=True),
    Run("cnn-mamba", 1, target=10, headline="cnn-mamba"),
    Run("cnn-mamba", 2, backward=True, target=10, headline="cnn-mamba, a training step"),
    Run("sg-lvit", 1, target=4, headline="sg-lvit"),
)
def test_network(race, case):
    _check(case)
    in_paper = 0.0262 if case.headline == "cnn-gru" else None
    race(str(case), partial(_ours, case), _rivals(case), most_seconds=in_paper, **case.terms)


def test_vmd_rf(race):
    """The rival is charged only for the decompositions, of as many sweeps as ours took."""
    rate, samples, count = 44_100, 4410, 900
    generator, labels = np.random.default_rng(0), np.arange(count) % 3
    echoes = generator.normal(size=(count, samples)) * np.exp(-np.arange(samples) / 900)
    echoes += np.sin(np.arange(samples) * (0.2 + 0.2 * labels[:, None])) / 5
    sizes = {"n_channels": 1, "n_classes": 3, "sample_rate": rate, "n_times": samples}
    pipeline = pipeops.models.create("vmd-rf", **sizes).fit(echoes, labels)
    assert pipeline.score(echoes[:90], labels[:90]) > 0.9

    filtered = torch.from_numpy(pipeline[:2].transform(echoes)[:, 0])
    sweeps = int(pipeline["modes"]._layer().decompose(filtered).iterations.sum())
    timed, each = filtered[: torch.get_num_threads()].double().numpy(), sweeps // count
    rival = partial(vmd_rivals.on_each_core, vmd_rivals.fast_vmdpy, timed, 12, each)
    race(
        f"vmd-rf, fit on {count} x {samples:,}",
        partial(partial, pipeline.fit, echoes, labels),
        {"on fast-vmdpy": (rival, len(timed) * each / sweeps)},
        target=20,
        headline="vmd-rf, fit",
    )
