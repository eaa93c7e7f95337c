"""The layers of torch.nn and common functions, against eager PyTorch at two shapes."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_checks import assert_agree, strict, varied
from torchvision.ops import DeformConv2d

SEQUENCES = (2, 4, 9), (3, 4, 14)
IMAGES = (2, 4, 9, 10), (3, 4, 14, 11)
VOLUMES = (2, 4, 5, 6, 7), (3, 4, 8, 7, 9)
TOKENS = (2, 5, 8), (3, 7, 8)


class Each(nn.Module):
    """Gives one input to layers, and to functions of it and of them."""

    def __init__(self, *layers, call=lambda layer, x: layer(x)):
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.call = call

    def forward(self, x):
        return [self.call(layer, x) for layer in self.layers]


def functions(function):
    return lambda: Each(nn.Identity(), call=lambda _, x: function(x))


def activations():
    names = """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish PReLU
        RReLU ReLU ReLU6 SELU SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink Dropout"""
    others = nn.GELU("tanh"), nn.Threshold(0.1, 2), nn.Softmax(1), nn.LogSoftmax(-1), nn.Softmin(0)
    return Each(*(getattr(nn, name)() for name in names.split()), *others)


def losses():
    names = "L1Loss MSELoss SmoothL1Loss HuberLoss BCEWithLogitsLoss CrossEntropyLoss CosineSimilarity"
    return Each(*(getattr(nn, name)() for name in names.split()), call=lambda loss, x: loss(x, x.sigmoid()))


def attend(layer, x):
    padding = x[..., 0] > x[:, :1, 0]
    return layer(x, x, x, key_padding_mask=padding), layer(x, x[:, 1:], x[:, 1:], need_weights=False)[0]


def attention(x):
    q = x.unflatten(-1, (2, 4)).transpose(1, 2)
    k, mask = q[:, :1, 1:] * 2, x[:, None, :, :1] > x[:, None, None, :, 1]
    attend = functional.scaled_dot_product_attention
    return attend(q, q, q, mask), attend(q, k, k, is_causal=True, enable_gqa=True), attend(q, q, q, scale=0.3)


def indexing(x):
    ids, written = x.argmax(-1), x.clone()
    written[:, 1:3] = 2
    written[x < -1] = 0
    return (
        x[torch.arange(len(x), device=x.device)[:, None], -1, ids],
        x.gather(-1, ids[..., None]),
        x.scatter_add(-1, ids[..., None], x),
        x.index_select(2, ids[0]),
        x.mT.index_fill(1, ids[0, :2], 3),
        functional.one_hot(ids, 8),
        written,
        x.topk(3),
        x.sort(1, descending=True),
        x.round().cummax(1),
        x.log().cummin(2),
    )


def shapes(x):
    return (
        torch.cat([x, x.flip(1)], 1)[:, 1::2],
        torch.stack(x.chunk(2, -1)),
        x.roll(2, 1).repeat(1, 2, 1),
        x.repeat_interleave(2, 1),
        x.unfold(1, 3, 1) * 2,
        x.tril(1),
        torch.einsum("bic,bjc->bij", x, x).diagonal(1, 1, 2) + 1,
    )


def arithmetic(x):
    whole = (x * 10).long()
    return (
        (whole // 3, whole % -3, whole / 4, whole & 6, whole**2, whole.clamp(-3, 5)),
        (x // 0.3, x.atan2(x.cos()), x.abs().log1p(), x.erf(), x.round(), torch.where(x > 0, x, whole)),
        (
            x.sum(1),
            x.mean(),
            x.std(-1),
            x.amax((0, 1)),
            x.min(1),
            x.cumsum(1),
            x.norm(dim=-1),
            x.logsumexp(1),
        ),
        ((x > 0).all(0), (x > 2).any(), x / x.shape[1] ** 0.5),
    )


def formulas(x):
    y, ids = x.cos().log(), x[0].argmax(-1)
    return (
        (x.fmax(y), x.fmin(y), x.hypot(x.cos()), x.signbit(), x.copysign(x.cos()), x.round(decimals=1)),
        (x.histc(5, -1, 2), functional.pdist(x[0, :4]), torch.cdist(x, x.cos(), 1)),
        (torch.addbmm(x[0, 0, :1], x, x.mT, alpha=2), x.index_reduce(2, ids[:3], x[..., :3], "amax")),
        torch.linspace(4.3, -3, 49, dtype=torch.int64, device=x.device),
        [window(8, device=x.device) for window in (torch.hann_window, torch.hamming_window)],
        torch.blackman_window(8, False, device=x.device),
    )


def sizes_from_data(x):
    count = (x[0, :, 0] > 0).sum().item()
    window = x.narrow(2, (x[0, 0, :4] > 0).sum().item(), 3)
    return (
        window + 1,
        x[:, :count] + 1,
        x[:, count - 3 :] + 1,
        x[:, 1 : 3 * count : 2] + 1,
        x.select(1, count - 1) + 1,
    )


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(9, 4), torch.randn(9, 4)))

    def forward(self, x):
        z = torch.view_as_complex(x.unflatten(-1, (4, 2))) * self.turns[: x.shape[1]].conj()
        return torch.view_as_real(z).flatten(2) + 1, z.mT * 2j


LAYERS = {
    "activations": (activations, TOKENS),
    "linear": (
        lambda: Each(nn.Linear(8, 3), nn.Linear(8, 5, bias=False), nn.LayerNorm(8), nn.RMSNorm(8)),
        TOKENS,
    ),
    "bilinear": (lambda: Each(nn.Bilinear(8, 8, 3), call=lambda layer, x: layer(x, x.cos())), TOKENS),
    "embeddings": (
        lambda: Each(
            nn.Embedding(8, 3),
            nn.EmbeddingBag(8, 3),
            nn.EmbeddingBag(8, 3, mode="max"),
            call=lambda layer, x: layer(x.argmax(-1)),
        ),
        TOKENS,
    ),
    "sequences": (
        lambda: Each(
            nn.Conv1d(4, 6, 3, 2, 1),
            nn.ConvTranspose1d(4, 2, 3, 2),
            nn.MaxPool1d(2),
            nn.AvgPool1d(3, 2),
            nn.AdaptiveAvgPool1d(4),
            nn.BatchNorm1d(4),
            nn.InstanceNorm1d(4),
            nn.ReflectionPad1d(2),
            nn.Upsample(scale_factor=2, mode="linear"),
        ),
        SEQUENCES,
    ),
    "convolutions": (
        lambda: Each(
            nn.Conv2d(4, 6, (3, 2), 2, 1, groups=2),
            nn.Conv2d(4, 4, 3, padding="same", dilation=2, padding_mode="circular"),
            nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
            nn.Sequential(nn.Unfold(2)),
        ),
        IMAGES,
    ),
    "pools": (
        lambda: Each(
            nn.MaxPool2d(3, 2, 1, return_indices=True),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            nn.LPPool2d(2, 2),
            nn.AdaptiveAvgPool2d((3, 1)),
            nn.AdaptiveMaxPool2d(2),
        ),
        IMAGES,
    ),
    "norms": (
        lambda: Each(
            nn.BatchNorm2d(4),
            nn.BatchNorm2d(4, track_running_stats=False),
            nn.GroupNorm(2, 4),
            nn.InstanceNorm2d(4, affine=True),
            nn.LocalResponseNorm(3),
        ),
        IMAGES,
    ),
    "pads": (
        lambda: Each(
            nn.ZeroPad2d((1, -1, 0, 2)),
            nn.ReflectionPad2d(2),
            nn.ReplicationPad2d(1),
            nn.ReflectionPad2d((-7, 6, 5, -6)),
            nn.ReplicationPad2d((0, 0, -9, 11)),
            nn.PixelShuffle(2),
            nn.ChannelShuffle(2),
            nn.Flatten(),
        ),
        IMAGES,
    ),
    "resizing": (
        lambda: Each(
            nn.Upsample(scale_factor=2),
            nn.Upsample((7, 5)),
            nn.Upsample(scale_factor=1.5, mode="bilinear"),
            nn.UpsamplingBilinear2d((12, 5)),
            nn.Upsample((6, 15), mode="bicubic"),
        ),
        IMAGES,
    ),
    "sampling": (
        functions(lambda x: functional.grid_sample(x, x[:, :2].movedim(1, -1), align_corners=False)),
        IMAGES,
    ),
    "deformable": (
        lambda: Each(
            DeformConv2d(4, 6, (1, 2), padding=(0, 1), dilation=2, groups=2),
            call=lambda layer, x: (layer(x, x[:, :4].cos()), layer(x, x[:, :4], x[:, :2])),
        ),
        IMAGES,
    ),
    "volumes": (
        lambda: Each(
            nn.Conv3d(4, 2, 3),
            nn.ConvTranspose3d(4, 2, 2),
            nn.MaxPool3d(2),
            nn.AvgPool3d(2),
            nn.BatchNorm3d(4),
        ),
        VOLUMES,
    ),
    "multihead_attention": (lambda: Each(nn.MultiheadAttention(8, 2, batch_first=True), call=attend), TOKENS),
    "encoder": (lambda: Each(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)), TOKENS),
    "decoder": (
        lambda: Each(nn.TransformerDecoderLayer(8, 2, 16), call=lambda layer, x: layer(x, x.cos())),
        TOKENS,
    ),
    "recurrent": (
        lambda: Each(nn.LSTM(8, 3, 2, bidirectional=True), nn.GRU(8, 3, batch_first=True), nn.RNN(8, 3)),
        TOKENS,
    ),
    "projections": (
        lambda: Each(
            nn.LSTM(8, 5, 2, bidirectional=True, proj_size=3), nn.LSTM(8, 4, bias=False, proj_size=2)
        ),
        TOKENS,
    ),
    "cells": (
        lambda: Each(nn.LSTMCell(8, 3), nn.GRUCell(8, 3), nn.RNNCell(8, 3), call=lambda cell, x: cell(x[0])),
        TOKENS,
    ),
    "complex": (Rotary, TOKENS),
    "losses": (losses, TOKENS),
    "attention": (functions(attention), TOKENS),
    "indexing": (functions(indexing), TOKENS),
    "shapes": (functions(shapes), TOKENS),
    "formulas": (functions(formulas), TOKENS),
    "sizes_from_data": (functions(sizes_from_data), TOKENS),
    "arithmetic": (functions(arithmetic), TOKENS),
}


@pytest.mark.parametrize("name", LAYERS)
@torch._dynamo.config.patch(allow_rnn=True)
def test_two_shapes(name, device):
    build, sizes = LAYERS[name]
    model = varied(build(), device)
    compiled = strict(model, dynamic=True)
    for size in sizes:
        x = torch.randn(size, device=device)
        assert_agree(compiled(x), model(x))


def test_an_int8_product_is_exact_past_what_fp32_holds(device):
    x, y = (torch.randint(100, 128, size, dtype=torch.int8) for size in ((24, 4096), (4096, 8)))
    product = strict(lambda x, y: torch._int_mm(x, -y))(x.to(device), y.to(device))
    assert_agree(product.cpu(), -(x.int() @ y.int()))


@pytest.mark.filterwarnings("ignore::graphkiln.CompileWarning")
def test_views_that_pytorch_negates_lazily(device):
    def function(z, negated):
        return z.conj().imag + 1, negated + 1

    z = torch.randn(3, dtype=torch.complex64, device=device)
    inputs = z, z[:1].clone().conj().imag
    assert_agree(torch.compile(function, backend="graphkiln")(*inputs), function(*inputs))
