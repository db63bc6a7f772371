import numpy as np
import pytest
import timm
import torch
from matplotlib import colormaps
from scipy.signal import savgol_filter

import pipeops
from pipeops import models
from support.compare import assert_near, with_gradients


def small(n_channels=1, **options):
    sizes = {"n_classes": 3, "sample_rate": 1000, "n_times": 500}
    options = {"n_frequencies": 32, "n_columns": 16, "pretrained": False, **options}
    return models.create("sg-lvit", n_channels=n_channels, **sizes, **options)


def test_table_1():
    network = models.create(
        "sg-lvit", n_channels=1, n_classes=3, sample_rate=1e6, n_times=20_000
    ).eval()
    wanted = {
        "colours": (3, 224, 224),
        "cnn.resnet.conv1": (64, 112, 112),
        "cnn.resnet.maxpool": (64, 56, 56),
        "cnn.resnet.layer1": (64, 56, 56),
        "cnn.resnet.layer2": (128, 28, 28),
        "cnn.resnet.layer3": (256, 14, 14),
        "cnn.resnet.layer4": (512, 7, 7),
        "cnn": (512,),
        "vit.patches": (256, 14, 14),
        "vit.layers.2": (197, 256),
        "vit": (256,),
        "attention": (64,),
        "projections.0": (64,),
        "projections.1": (64,),
        "head.0": (128,),
        "head": (3,),
    }
    seen = {}
    for name in wanted:
        network.get_submodule(name).register_forward_hook(
            lambda _, __, output, name=name: seen.update({name: output.shape[1:]})
        )
    network(torch.randn(1, 1, 20_000))
    assert seen == wanted
    assert network.attention.projection.weight.shape == (128, 768)
    assert network.head[0].in_features == 192
    assert [layer.self_attn.num_heads for layer in network.vit.layers] == [4] * 4


@pytest.mark.parametrize(("axis", "whiten"), [("time", False), ("frequency", True)])
def test_the_picture_is_a_smoothed_and_coloured_scalogram_in_decibels(axis, whiten):
    network = small(2, cnn=False, smoothing_axis=axis, whiten=whiten, frequency_range=(20, 400))
    x = torch.randn(7, 2, 500) * torch.logspace(-1, 1, 7)[:, None, None]
    network.prepare(x.split(3))
    about, hertz = x - x.mean(-1, keepdim=True), np.geomspace(400, 20, 32)
    power = pipeops.scalogram(about, hertz, 1000, width=16, padding="reflect").numpy()
    image = savgol_filter(10 * np.log10(power), 11, 2, axis=3 if axis == "time" else 2)
    shared = (0, 3) if whiten else (0, 2, 3)
    shade = 0.5 + (image - image.mean(shared, keepdims=True)) / image.std(shared, keepdims=True) / 6
    colours = colormaps["jet"](np.concatenate([shade[:, 0], shade[:, 1]], -1))[..., :3]
    wanted = (colours - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    # Matplotlib rounds to one of 256 colours.
    assert network.picture(x).permute(0, 2, 3, 1).numpy() == pytest.approx(wanted, abs=0.08)


def test_attention_is_over_the_two_shares_of_one_samples_projection():
    layer, local, overall = small().attention, torch.randn(512), torch.randn(256)
    tokens = layer.projection(torch.block_diag(local, overall))
    query, key, value = (tokens @ weight.T for weight in layer.query_key_value.weight.chunk(3))
    wanted = ((query @ key.T / 8).softmax(1) @ value).mean(0)
    assert_near(layer(local[None], overall[None])[0], wanted, 1e-5)


def test_the_transformer_gives_the_class_token_of_torchs_own_layers():
    layers = small().vit.layers
    settings = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
    stock = torch.nn.Sequential(
        *(torch.nn.TransformerEncoderLayer(256, 4, 512, **settings) for _ in layers)
    )
    for weight in layers.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    stock.load_state_dict(layers.state_dict())
    tokens = torch.randn(3, layers[0].n_outputs, 256)
    found, wanted = (
        with_gradients(lambda x, stack=stack: stack(x)[:, 0], [tokens]) for stack in (layers, stock)
    )
    assert_near(found, wanted, 1e-5)


def test_training_moves_neither_the_resnet_nor_the_patch_embedding():
    network = small().train()
    before = {name: weight.clone() for name, weight in network.state_dict().items()}
    network(torch.randn(4, 1, 500)).square().sum().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    moved = {
        name for name, weight in network.state_dict().items() if not weight.equal(before[name])
    }
    assert not [name for name in moved if name.startswith(("cnn.resnet", "vit.patches"))]
    assert {"vit.positions", "head.0.weight", "attention.projection.weight"} <= moved


def test_one_branch_alone():
    for dropped in ("cnn", "vit"):
        network = small(**{dropped: False})
        assert not [
            name for name in network.state_dict() if name.startswith((dropped, "attention"))
        ]
        assert network(torch.randn(2, 1, 500)).shape == (2, 3)
    with pytest.raises(ValueError, match="no branch"):
        small(cnn=False, vit=False)


def test_imagenet_weights_are_fetched_only_to_train(monkeypatch):
    create, published = timm.create_model, []

    def hub(name, pretrained=False, **options):
        if pretrained and not published:
            raise ConnectionError("no route\nto the hub")
        return published[0] if pretrained else create(name, **options)

    monkeypatch.setattr(timm, "create_model", hub)
    small().prepare([])
    network = small(pretrained=True)
    with pytest.raises(OSError, match=r"^the ImageNet weights.*pretrained=false.*$"):
        network.prepare([])
    published.append(create("resnet18", num_classes=0))
    network.prepare([])
    assert network.cnn.resnet.conv1.weight.equal(published[0].conv1.weight)


@pytest.mark.slow
def test_it_never_trains_on_a_random_resnet_unasked(monkeypatch):
    monkeypatch.setattr("pipeops.models.sg_lvit._FrozenResNet.fetch_weights", lambda _: None)
    network, loaded = small(pretrained=True), small(pretrained=True)
    x = torch.randn(2, network.n_channels, network.n_times)
    loaded.load_state_dict(network.state_dict())
    for unprepared in (network, loaded):
        logits = unprepared(x)
        with pytest.raises(RuntimeError, match=r"random weights; call network\.prepare"):
            logits.sum().backward()
    with pytest.raises(RuntimeError, match="random weights"):
        torch.compile(network, backend="eager")(x).sum().backward()
    network.prepare([x])
    loaded.load_state_dict(network.state_dict())
    for prepared in (network, loaded):
        prepared(x).sum().backward()
        assert prepared.projections[0].weight.grad.any()
