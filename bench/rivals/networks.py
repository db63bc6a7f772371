"""Our networks, with the same weights, on the fastest parts that others offer."""

import copy
from functools import partial

import torch
from torch import nn

import pipeops
from harness.timing import fastest_for
from pipeops.models.preprocessing import POWER_FLOOR
from rivals import cwt, deform, layers, onnx_runtime, openmp
from support.compare import assert_near

_TOLERANCE = 5e-3


class _Calling(nn.Module):
    """A function as a module. `owner` holds the weights that the function uses."""

    def __init__(self, function, owner=None):
        super().__init__()
        self.forward, self.owner = function, owner


def _stock_scalogram(layer, like):
    """Returns fCWT or `torch.fft`, whichever is faster.

    Neither reflects the signal at its ends as ours does, which would only cost them more.
    """
    arguments = like, layer.frequencies, layer.sample_rate
    width, omega0 = layer.settings["width"], layer.settings["omega0"]
    choices = [cwt.fcwt_scalogram(*arguments, width, omega0)]
    if like.numel() * len(layer.frequencies) < 1 << 26:  # Its products must fit in memory.
        choices.append(cwt.pooled(cwt.torch_fft(*arguments, omega0), width))
    return _Calling(fastest_for(like, choices))


def _on_stock_parts(network, like, sample, make_mamba):
    """Returns a copy of the network for inputs `like` this, with each layer of ours replaced."""
    makers = {
        pipeops.nn.Scalogram: partial(_stock_scalogram, like=like),
        pipeops.nn.DCNv4: partial(layers.PlainDCNv4, sample=sample),
        pipeops.nn.GRU: layers.torch_gru,
        pipeops.nn.Mamba: make_mamba,
    }
    stock = copy.deepcopy(network)
    for name, part in network.named_modules():
        if type(part) in makers:
            stock.set_submodule(name, makers[type(part)](part).train(part.training))
    return stock


def _without_our_kernels(function):
    def call(x):
        with pipeops.use_backend("reference"):
            return function(x)

    return call


def _check(rival, network, stock, like):
    """Asserts that a rival gives our network's logits, once both have the rival's scalogram.

    That scalogram differs from ours at the window's ends, and is checked in the wavelets' rows.
    """
    ours = copy.deepcopy(network)
    if hasattr(ours, "scalogram"):
        ours.scalogram = stock.scalogram
    answers = []
    for forward in (rival, ours):
        torch.manual_seed(0)  # Both then draw the same dropout.
        with torch.no_grad():
            answers.append(forward(like))
    assert_near(*answers, _TOLERANCE)


def in_torch(network, like, make_mamba=None, compiled=()):
    """Returns the network in torch, with the named branches compiled. It can be trained."""
    stock = _on_stock_parts(network, like, deform.embedding_bag, make_mamba)
    rival = _Calling(_without_our_kernels(stock), stock)
    _check(rival, network, stock, like)
    for name in compiled:
        stock.get_submodule(name).compile(dynamic=False, options={"freezing": not stock.training})
    return rival


def _split_cnn_gru(network):
    """Returns the part that stays in torch, for its FFTs, and the part that is exported."""
    fusion = network.fusion

    def front(x):
        waveform, peak = network.preprocess(x)
        image = (network.scalogram(waveform) + POWER_FLOOR).log()
        if network.keep_level:
            image = image + 2 * peak.log()[..., None]
        share = torch.sigmoid(fusion.gamma * (fusion.snr(waveform) - fusion.threshold))
        return image, waveform, share[:, None]

    def rest(image, waveform, share):
        branches = (1 - share) * network.spectral(image), share * network.temporal(waveform)
        return network.head(torch.cat(branches, 1))

    return front, rest


def _split_sg_lvit(network):
    def front(x):
        return (network.picture(x).contiguous(),)

    def rest(picture):
        outputs = network.cnn(picture), network.vit(picture)
        streams = [layer(y) for layer, y in zip(network.projections, outputs, strict=True)]
        return network.head(torch.cat([*streams, network.attention(*outputs)], 1))

    return front, rest


def _split_cnn_mamba(network):
    """The Mamba branch stays in torch, since ONNX has no fast scan."""

    def front(x):
        waveform, peak = network.preprocess(x)
        image = network.levels(network.spectrogram(waveform, peak))
        return image.contiguous(), network.mamba(waveform)

    def rest(image, temporal):
        image = image.clamp(-20, 20)
        if network.image_size is not None:
            image = nn.functional.interpolate(image, [network.image_size] * 2, mode="bilinear")
        return network.head(torch.cat([network.cnn(image), temporal], 1))

    return front, rest


_SPLITS = {"cnn-gru": _split_cnn_gru, "sg-lvit": _split_sg_lvit, "cnn-mamba": _split_cnn_mamba}


def in_onnx_runtime(name, network, like, make_mamba=None):
    """Returns the network's front in torch and the rest in ONNX Runtime, as a function."""
    stock = _on_stock_parts(network, like, deform.row_lookup, make_mamba)
    front, rest = _SPLITS[name](stock)
    front = _without_our_kernels(front)
    with torch.no_grad():
        between = front(like)
    with pipeops.use_backend("reference"):
        session = onnx_runtime.session_of(_Calling(rest, stock), *between, shares_cores=True)

    def forward(x, *, stop_threads):
        between = front(x)
        if stop_threads:
            openmp.stop_idle_threads()
        return session(*between)

    _check(partial(forward, stop_threads=False), network, stock, like)
    choices = [partial(forward, stop_threads=stop) for stop in (False, True)]
    with torch.no_grad():
        return fastest_for(like, choices)
