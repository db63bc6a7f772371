from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import numpy as np
import torch

import pipeops
from harness.calls import bound
from harness.cases import Case, each_of, target_of
from harness.race import Rival
from harness.result import Targets
from rivals import layers, networks, vmd
from support.compare import assert_near

_CLASSES = 5
# A window is its channels, samples and rate. Each paper reads one second.
_PAPERS_WINDOWS = {
    "cnn-gru": (1, 48_000, 48_000),
    "cnn-mamba": (6, 5000, 5000),
    "sg-lvit": (1, 1_000_000, 1_000_000),
}
_TRAINING_WINDOW = (3, 3000, 12_000)
_MOST_CHECKED_SAMPLES = 48_000  # The reference's wavelet transform would need gigabytes for more.
_PREDICTED_AT_ONCE = 32  # the windows in a batch of `pipeops predict`
# Compiling for every row would take minutes. These branches are compiled, by the row's model, size
# and whether it is a training step, since there that comes level with the strongest rival.
_WORTH_COMPILING = {
    ("cnn-mamba", "paper", False): ("cnn",),
    ("sg-lvit", "train", True): ("cnn", "vit"),
}
_PAPERS_SECONDS = 0.0262  # the time that cnn-gru's paper reports for one window


def _created(model, window, **options):
    channels, samples, rate = window
    sizes = {"n_channels": channels, "n_times": samples, "sample_rate": rate}
    return pipeops.models.create(model, n_classes=_CLASSES, **sizes, **options)


@dataclass(frozen=True)
class Run(Case):
    """A network's forward pass on `windows`, or with `backward` a step on its recipe's batch."""

    model: str
    size: str  # "paper", or "train" for the options that `pipeops train` uses by default
    windows: int = 1

    def __str__(self):
        channels, samples, _ = self.window
        step = ", a training step" if self.backward else ""
        return f"{self.model}, {self.size} size, {self.batch} x {channels} x {samples:,}{step}"

    @property
    def window(self):
        return _PAPERS_WINDOWS[self.model] if self.size == "paper" else _TRAINING_WINDOW

    @property
    def batch(self):
        return pipeops.models.recipe(self.model).batch_size if self.backward else self.windows

    def network(self, window=None):
        options = dict(pipeops.models.recipe(self.model).options) if self.size == "train" else {}
        if self.model == "sg-lvit":
            options["pretrained"] = False
        return _created(self.model, window or self.window, **options).train(self.backward)

    def network_and_input(self, weights):
        network = self.network()
        network.load_state_dict(torch.load(weights, mmap=True))
        return network, torch.randn(self.batch, *self.window[:2])

    def call(self, network, x):
        if not self.backward:
            return bound(network, x)
        optimiser = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
        labels = torch.arange(self.batch) % _CLASSES

        def step():
            optimiser.zero_grad()
            logits = network(x)
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimiser.step()
            return logits

        torch.manual_seed(0)  # Every side then draws the same dropout.
        return step


def _save_weights(case, path):
    """Saves weights whose statistics suit the input, so that values neither vanish nor explode."""
    network = case.network().train()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.momentum = None
        if isinstance(module, pipeops.nn.DCNv4):
            torch.nn.init.normal_(module.taps.weight, std=0.2)
    x = torch.randn(4, *case.window[:2])
    with torch.no_grad():
        network.prepare([x])
        network(x)
    torch.save(network.state_dict(), path)


def _check(case):
    """Checks the logits against the reference's, and for a step the gradients too, in float64."""
    channels, samples, rate = case.window
    samples = min(samples, _MOST_CHECKED_SAMPLES)
    network = case.network((channels, samples, rate))
    x = torch.randn(min(case.batch, 4), channels, samples)
    if case.backward:
        network, x = network.double(), x.double()

    def answer():
        torch.manual_seed(0)  # Both then draw the same dropout.
        with torch.set_grad_enabled(case.backward):
            logits = network(x)
        if not case.backward:
            return logits
        trained = [weight for weight in network.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad(logits[:, 0].sum() + logits[0, 1], trained)
        return logits, torch.cat([gradient.flatten() for gradient in gradients])

    ours = answer()
    with pipeops.use_backend("reference"):
        assert_near(ours, answer(), 1e-3)


def _ours(case, weights):
    return case.call(*case.network_and_input(weights))


def _in_torch(case, weights, make_mamba, compiled=()):
    network, x = case.network_and_input(weights)
    return case.call(networks.in_torch(network, x, make_mamba, compiled), x)


def _in_onnx_runtime(case, weights, make_mamba):
    network, x = case.network_and_input(weights)
    return bound(networks.in_onnx_runtime(case.model, network, x, make_mamba), x)


def _on_numba(layer):
    from rivals import scan_numba

    return layers.PlainMamba(layer, scan_numba.scan)


def _on_jax(layer):
    from rivals import scan_jax

    return layers.PlainMamba(layer, scan_jax.scan_in_torch)


def _rivals(case, weights):
    if case.model == "cnn-mamba":
        on_mambapy = partial(layers.mambapy, parallel=case.backward)
        set_ups = {
            "torch, mambapy": partial(_in_torch, make_mamba=on_mambapy),
            "torch, Numba scan": partial(_in_torch, make_mamba=_on_numba),
            "torch, JAX scan": partial(_in_torch, make_mamba=_on_jax),
        }
        exported = {"ONNX Runtime, Numba scan": partial(_in_onnx_runtime, make_mamba=_on_numba)}
        tolerance = 1e-3
    else:
        set_ups = {"torch, stock parts": partial(_in_torch, make_mamba=None)}
        exported = {"ONNX Runtime": partial(_in_onnx_runtime, make_mamba=None)}
        tolerance = None  # Their scalograms differ from ours, so they check themselves.
    if not case.backward:
        set_ups |= exported
    if branches := _WORTH_COMPILING.get((case.model, case.size, case.backward)):
        set_ups["torch, compiled"] = partial(_in_torch, make_mamba=_on_numba, compiled=branches)
    return {
        name: Rival(partial(set_up, case, weights), tolerance) for name, set_up in set_ups.items()
    }


def _forward(model, size, target):
    return Run(model, size, target=target_of(target), headline=f"{model}, {size} size")


@each_of(
    _forward("cnn-gru", "paper", 6),
    _forward("cnn-gru", "train", 1),
    Run("cnn-gru", "train", _PREDICTED_AT_ONCE, target=target_of(1)),
    Run("cnn-gru", "train", backward=True),
    _forward("cnn-mamba", "paper", 2),
    _forward("cnn-mamba", "train", 2),
    Run("cnn-mamba", "train", _PREDICTED_AT_ONCE, target=target_of(2)),
    Run("cnn-mamba", "train", backward=True),
    _forward("sg-lvit", "paper", 2),
    _forward("sg-lvit", "train", 2),
    Run("sg-lvit", "train", _PREDICTED_AT_ONCE, target=target_of(2)),
    Run("sg-lvit", "train", backward=True),
)
def test_network(race, case, tmp_path):
    _check(case)
    weights = tmp_path / "weights.pt"
    _save_weights(case, weights)
    is_papers_run = (case.model, case.size) == ("cnn-gru", "paper")
    race(
        str(case),
        partial(_ours, case, weights),
        _rivals(case, weights),
        popular="torch, mambapy" if case.model == "cnn-mamba" else "torch, stock parts",
        **case.terms(most_seconds=_PAPERS_SECONDS if is_papers_run else None),
    )


_FOREST_WINDOWS = 40


def _forest_fit():
    """Returns a call that fits vmd-rf, and gives the probabilities of its first windows."""
    channels, samples, _ = _TRAINING_WINDOW
    labels = np.arange(_FOREST_WINDOWS) % _CLASSES
    x = np.random.default_rng(0).standard_normal((_FOREST_WINDOWS, channels, samples), np.float32)
    x += np.sin(np.arange(samples) * (0.2 + 0.5 * labels[:, None, None]))
    pipeline = _created("vmd-rf", _TRAINING_WINDOW, **pipeops.models.recipe("vmd-rf").options)
    return lambda: pipeline.fit(x, labels).predict_proba(x[:_CLASSES])


def _forest_fit_on(run_sweeps):
    """The same pipeline on another decomposition. No VMD package takes its starting centres."""
    fit = _forest_fit()

    def decompose(layer, x):
        starts = np.array(layer.settings["init"]) / layer.sample_rate
        modes, centres = run_sweeps(x.flatten(0, -2), starts, layer.settings["max_iter"])
        hertz = centres.unflatten(0, x.shape[:-1]) * layer.sample_rate
        return modes.unflatten(0, x.shape[:-1]), hertz, None, None

    def call():
        with patch.object(pipeops.nn.VMD, "decompose", decompose):
            return fit()

    return call


def test_vmd_rf(race):
    assert _forest_fit()().argmax(1).tolist() == list(range(_CLASSES))
    channels, samples, _ = _TRAINING_WINDOW
    rivals = {
        "on Numba": Rival(partial(_forest_fit_on, vmd.numba_sweeps), tolerance=0.1),
        "on torch sweeps": Rival(partial(_forest_fit_on, vmd.torch_sweeps), tolerance=0.1),
    }
    work = f"vmd-rf, train size, {_FOREST_WINDOWS} x {channels} x {samples:,}, a fit"
    race(work, _forest_fit, rivals, targets=Targets(ratio=1))
