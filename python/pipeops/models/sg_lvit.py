"""Smoothed scalograms, read by a frozen ResNet-18 and a small vision transformer."""

from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import timm
import torch
from matplotlib import colormaps
from torch import Tensor, nn

from pipeops.models.base import Network
from pipeops.models.preprocessing import Standardiser, by_peak, centred, in_decibels
from pipeops.models.recipes import Recipe
from pipeops.models.vision_transformer import PATCH, WIDTH, LightViT
from pipeops.nn import SavitzkyGolay, Scalogram
from pipeops.ops import _checks
from pipeops.ops.dense import call_dense

_RESNET = "resnet18.a1_in1k"
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The widths of the ResNet's features, the ViT's, their projection and each stream into the head.
_LOCAL, _GLOBAL, _SHARED, _STREAM = 512, WIDTH, 128, 64
_COLOURS = 256
_COLOUR_SPAN = 6  # The colour map spans this many standard deviations of the training scalograms.


class _ColourMap(nn.Module):
    """``(B, H, W)`` in [0, 1] to ``(B, 3, H, W)``, scaled as ImageNet's pictures are."""

    table: Tensor

    def __init__(self, name: str):
        super().__init__()
        if name not in colormaps:
            raise ValueError(
                f"colour_map is {name!r}, which Matplotlib lacks; pass 'jet' or the like"
            )
        colours = colormaps[name](np.linspace(0, 1, _COLOURS))[:, :3]
        self.register_buffer(
            "table", torch.tensor((colours - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).float()
        )

    def forward(self, shade: Tensor) -> Tensor:
        # Colours are interpolated, so that rounding cannot tip a pixel into the next one.
        position = shade.clamp(0, 1) * (_COLOURS - 1)
        below = position.detach().nan_to_num().long().clamp(max=_COLOURS - 2)
        low = nn.functional.embedding(below, self.table)
        rise = nn.functional.embedding(below, self.table.diff(dim=0))
        return (low + rise * (position - below)[..., None]).permute(0, 3, 1, 2)


class _FrozenResNet(nn.Module):
    """ResNet-18 (arXiv:1512.03385), whose weights and batch statistics never change."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = timm.create_model(_RESNET, num_classes=0, zero_init_last=False)
        self.resnet.requires_grad_(False).eval().to(memory_format=torch.channels_last)

    def fetch_weights(self) -> None:
        try:
            with torch.random.fork_rng([]):
                trained = timm.create_model(_RESNET, pretrained=True, num_classes=0)
        except Exception as error:  # The hub's client raises many unrelated types.
            raise OSError(
                f"the ImageNet weights timm/{_RESNET} could not be fetched from the Hugging Face "
                f"Hub ({type(error).__name__}); connect once, or set pretrained=false to do without"
            ) from error
        self.resnet.load_state_dict(trained.state_dict())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.resnet.eval()
        return self

    def forward(self, picture: Tensor) -> Tensor:
        return self.resnet(picture)


class _StreamAttention(nn.Module):
    """Self-attention over two tokens: each branch's part in one projection of both."""

    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Linear(_LOCAL + _GLOBAL, _SHARED, bias=False)
        self.query_key_value = nn.Linear(_SHARED, 3 * _STREAM, bias=False)

    def forward(self, local: Tensor, overall: Tensor) -> Tensor:
        # Each token is the projection of one branch's features, with zeros for the other's.
        padded = nn.functional.pad(local, (0, _GLOBAL)), nn.functional.pad(overall, (_LOCAL, 0))
        tokens = self.projection(torch.stack(padded, 1))
        query, key, value = self.query_key_value(tokens).chunk(3, -1)
        return nn.functional.scaled_dot_product_attention(query, key, value).mean(1)


def _refuse_to_train(*_: Any) -> NoReturn:
    raise RuntimeError(
        "sg-lvit's frozen ResNet still has random weights; call network.prepare(batches) before "
        "training, which fetches ImageNet's, or create the network with pretrained=False"
    )


def _note_loaded_weights(network: "SgLvit", _: Any) -> None:
    """A state dict that holds learnt colour limits went through ``prepare`` and its download."""
    network.lacks_pretrained_weights &= network.limits.count.is_meta or not network.limits.count


class SgLvit(Network):
    """The hybrid for acoustic emission. docs/sg-lvit.md describes each option.

    It follows Sensors 25(22), 7001 (2025), https://doi.org/10.3390/s25227001.

    Example:
        >>> network = SgLvit(n_channels=1, n_classes=3, sample_rate=1e6, n_times=20_000)
    """

    default_window = 1.0
    demo: ClassVar = {
        "window": 0.02,
        "n_frequencies": 64,
        "omega0": 6.0,
        "stretch": 0,
    }
    recipes: ClassVar = {
        "paper": Recipe(
            epochs=50,
            patience=50,
            batch_size=32,
            learning_rate=1e-4,
            final_learning_rate=1e-4,
            weight_decay=0.0,
            overlap=0.0,
            class_weights=False,
        ),
        "default": Recipe(
            epochs=12,
            patience=12,
            batch_size=16,
            learning_rate=5e-4,
            final_learning_rate=1e-5,
            weight_decay=0.05,
            warmup=0.1,
            jitter=True,
            colour=2.0,
            stretch=0.03,
            averaging=0.98,
            label_smoothing=0.1,
            noisy_share=0.25,
            options={
                "n_frequencies": 128,
                "n_columns": 16,
                "spacing": "linear",
                "omega0": 48.0,
                "whiten": True,
                "colour_map": "viridis",
            },
        ),
    }

    def __init__(
        self,
        n_channels: int,
        n_classes: int,
        sample_rate: float,
        n_times: int,
        *,
        cnn: bool = True,
        vit: bool = True,
        pretrained: bool = True,
        n_frequencies: int = 224,
        n_columns: int = 224,
        frequency_range: tuple[float, float] | None = None,
        spacing: str = "log",
        omega0: float = 6.0,
        smoothing_window: int = 11,
        smoothing_order: int = 2,
        smoothing_axis: str = "time",
        colour_map: str = "jet",
        whiten: bool = False,
        keep_level: bool = True,
        dropout: float = 0.0,
    ):
        super().__init__(n_channels, n_classes, sample_rate, n_times)
        if not (_checks.flag("cnn", cnn) | _checks.flag("vit", vit)):
            raise ValueError("cnn and vit are both false, which leaves no branch; keep one")
        for name, size in (("n_frequencies", n_frequencies), ("n_columns", n_columns)):
            if _checks.integer(name, size, least=PATCH, most=1024) % PATCH:
                raise ValueError(
                    f"{name} is {size}, but patches are 16 wide; pass a multiple of 16"
                )
        self.require_samples(max(n_columns, 64))
        self.pretrained = _checks.flag("pretrained", pretrained)
        self.keep_level = _checks.flag("keep_level", keep_level)
        if frequency_range is None:
            frequency_range = (max(8 / n_times, 0.002) * sample_rate, 0.45 * sample_rate)
        low, high = _checks.band("frequency_range", frequency_range, sample_rate, 1e-9)
        _checks.choice("spacing", spacing, ("log", "linear"))
        self.scalogram = Scalogram(
            (np.geomspace if spacing == "log" else np.linspace)(high, low, n_frequencies),
            sample_rate,
            width=n_columns,
            omega0=omega0,
            padding="reflect",
        )
        axes = {"time": (-1, n_columns), "frequency": (-2, n_frequencies)}
        _checks.choice("smoothing_axis", smoothing_axis, axes)
        dim, size = axes[smoothing_axis]
        _checks.integer("smoothing_window", smoothing_window, most=size)
        self.smoothing = SavitzkyGolay(smoothing_window, smoothing_order, dim)
        rows = n_frequencies if _checks.flag("whiten", whiten) else 1
        self.limits = Standardiser(n_channels, rows, 1, mean=-30.0, deviation=20.0)
        self.colours = _ColourMap(colour_map)
        n_patches = n_frequencies * n_columns * n_channels // PATCH**2
        self.cnn = _FrozenResNet() if cnn else None
        self.lacks_pretrained_weights = cnn and pretrained
        self.register_load_state_dict_post_hook(_note_loaded_weights)
        self.vit = (
            LightViT(n_patches, _checks.between("dropout", dropout, 0, 0.99)) if vit else None
        )
        widths = [width for width, used in ((_LOCAL, cnn), (_GLOBAL, vit)) if used]
        self.projections = nn.ModuleList(nn.Linear(width, _STREAM, bias=False) for width in widths)
        self.attention = _StreamAttention() if cnn and vit else None
        self.head = nn.Sequential(
            nn.Linear(_STREAM * (3 if cnn and vit else 1), 128),
            nn.ReLU(),
            nn.Linear(128, n_classes),
        )

    def smoothed_scalogram(self, x: Tensor) -> Tensor:
        """Maps ``(B, C, T)`` to ``(B, C, F, W)`` in dB, with the highest frequency first."""
        waveform, peak = by_peak(centred(x))
        # Power would go negative beside a burst if it were smoothed before the logarithm.
        return self.smoothing(
            in_decibels(self.scalogram(waveform), peak if self.keep_level else None)
        )

    def picture(self, x: Tensor) -> Tensor:
        """Returns what both branches see: ``(B, 3, F, C * W)``, with the channels side by side."""
        shade = 0.5 + self.limits(self.smoothed_scalogram(x)) / _COLOUR_SPAN
        return self.colours(shade.transpose(1, 2).flatten(2)).to(self.colours.table.dtype)

    def learn_statistics(self, batches: Iterable[Tensor]) -> None:
        if self.cnn is not None and self.pretrained:
            self.cnn.fetch_weights()
            self.lacks_pretrained_weights = False
        for batch in batches:
            self.limits.learn(self.smoothed_scalogram(batch))

    def fixed_parts(self) -> list[nn.Module]:
        return [self.scalogram] if self.cnn is None else [self.scalogram, self.cnn]

    def features(self, x: Tensor, start: Tensor | None = None) -> Tensor:
        picture = self.picture(x)
        branches = [branch for branch in (self.cnn, self.vit) if branch is not None]
        outputs = [call_dense(branch, picture) for branch in branches]
        streams = [layer(y) for layer, y in zip(self.projections, outputs, strict=True)]
        if self.lacks_pretrained_weights and streams[0].requires_grad:
            # Only backward is refused, so that a forward pass needs no download. A compiled graph
            # cannot hold the hook that refuses it, so there the training mode decides.
            if not torch.compiler.is_compiling():
                streams[0].register_hook(_refuse_to_train)
            elif self.training:
                _refuse_to_train()
        if self.attention is not None:
            streams.append(self.attention(*outputs))
        return torch.cat(streams, 1)

    def classify(self, features: Tensor) -> Tensor:
        return self.head(features)
