from dataclasses import dataclass
from functools import partial

import torch

import pipeops
from harness.calls import bound
from harness.cases import Case, each_of, target_of
from harness.race import Rival
from rivals import deform, layers, onnx_runtime
from support.compare import assert_near


@dataclass(frozen=True)
class Layer(Case):
    kind: str  # its name in pipeops.nn
    arguments: tuple
    sizes: tuple

    def shape(self):
        sizes = " x ".join(f"{size:,}" for size in self.sizes)
        return f"nn.{self.kind}({', '.join(map(str, self.arguments))}), {sizes}"

    def layer_and_input(self):
        layer = getattr(pipeops.nn, self.kind)(*self.arguments)
        if self.kind == "DCNv4":
            # Its taps start on the regular grid, which would leave the sampling nothing to do.
            torch.nn.init.normal_(layer.taps.weight, std=0.2)
        x = self.noise(*self.sizes).requires_grad_(self.backward)
        return layer.to(self.dtype).train(self.backward), x


def _call(module, x):
    def output(x):
        result = module(x)
        return result if torch.is_tensor(result) else result[0]

    return bound(output, x, parameters=module.parameters())


def _ours(case):
    return _call(*case.layer_and_input())


def _in_torch(make, case):
    layer, x = case.layer_and_input()
    return _call(make(layer), x)


def _in_onnx_runtime(make, case):
    layer, x = case.layer_and_input()
    return partial(onnx_runtime.session_of(make(layer), x), x)


def _suits_onnx_runtime(case):
    return case.dtype == torch.float32 and not case.backward


def _gru_rivals(case):
    set_ups = {"torch.nn.GRU": partial(_in_torch, layers.torch_gru)}
    if _suits_onnx_runtime(case):
        set_ups["ONNX Runtime"] = partial(_in_onnx_runtime, layers.torch_gru)
    return set_ups


def _compiled_dcn(layer):
    plain = layers.PlainDCNv4(layer, deform.gather, for_compiler=True)
    return layers.compiled(plain, frozen=not layer.training)


def _dcn_rivals(case):
    with_bag = partial(layers.PlainDCNv4, sample=deform.embedding_bag)
    set_ups = {
        "plain torch, compiled": partial(_in_torch, _compiled_dcn),
        "plain torch, embedding_bag": partial(_in_torch, with_bag),
    }
    if _suits_onnx_runtime(case):
        with_lookup = partial(layers.PlainDCNv4, sample=deform.row_lookup)
        set_ups["ONNX Runtime"] = partial(_in_onnx_runtime, with_lookup)
    return set_ups


def _mamba_in_jax(case):
    from rivals import scan_jax

    return scan_jax.mamba_call(*case.layer_and_input())


def _mamba_on_numba(layer):
    from rivals import scan_numba

    return layers.PlainMamba(layer, scan_numba.scan)


def _mamba_rivals(case):
    return {
        "JAX": _mamba_in_jax,
        "plain torch, Numba scan": partial(_in_torch, _mamba_on_numba),
        "transformers": partial(_in_torch, layers.transformers),
        "mambapy": partial(_in_torch, partial(layers.mambapy, parallel=case.backward)),
    }


# For each layer: its rivals, and the one that most people use.
_RIVALS = {
    "GRU": (_gru_rivals, "torch.nn.GRU"),
    "DCNv4": (_dcn_rivals, None),
    "Mamba": (_mamba_rivals, "transformers"),
}

DCN = Layer("DCNv4", (64, 64, 3, 1, 1), (5, 64, 9001), target=target_of(2), headline="nn.DCNv4")
GRU = Layer("GRU", (192, 320, 2), (301, 1, 192), target=target_of(2), headline="nn.GRU")


# MorletCWT, Scalogram and VMD only hold their operators' settings, so they have no rows.
@each_of(
    DCN,
    DCN.but(channels_last=True),
    DCN.but(backward=True, target=target_of(3)),
    DCN.but(backward=True, target=target_of(3), channels_last=True),
    GRU,
    GRU.but(arguments=(256, 256, 2), sizes=(375, 1, 256)),
    Layer("GRU", (64, 200), (101, 16, 64), backward=True),
    Layer("GRU", (8, 16), (100, 4096, 8)),
    Layer("GRU", (128, 1024), (20, 64, 128)),
    Layer("GRU", (16, 48), (10_007, 1, 16), threads=1),
    Layer("Mamba", (64,), (2, 2003, 64), headline="nn.Mamba"),
    Layer("Mamba", (48,), (3, 1009, 48), backward=True),
)
def test_layer(race, case):
    layer, x = case.layer_and_input()
    ours = _call(layer, x)()
    with pipeops.use_backend("reference"):
        assert_near(ours, _call(layer, x)(), 100 * case.tolerance if case.backward else 1e-4)
    set_ups, popular = _RIVALS[case.kind]
    # DCNv4's rivals round each position to float32, which can move a tap past a sample.
    tolerance = 0.05 if case.kind == "DCNv4" else 1e-3
    rivals = {
        name: Rival(partial(set_up, case), tolerance) for name, set_up in set_ups(case).items()
    }
    race(str(case), partial(_ours, case), rivals, popular=popular, **case.terms())
