"""The small vision transformer (arXiv:2010.11929) of ``sg-lvit``."""

import torch
from torch import Tensor, nn

WIDTH, PATCH = 256, 16
_LAYERS, _HEADS = 4, 4


class _SelfAttention(nn.MultiheadAttention):
    """torch's weights, with a ``forward`` whose products ``call_dense`` can see.

    The first ``n_queries`` tokens attend to all of them, and only their results are returned.
    """

    def forward(self, tokens: Tensor, n_queries: int) -> Tensor:  # type: ignore[override]
        projected = nn.functional.linear(tokens, self.in_proj_weight, self.in_proj_bias)
        query, key, value = projected.unflatten(2, (3, self.num_heads, -1)).unbind(2)
        attended = nn.functional.scaled_dot_product_attention(
            query[:, :n_queries].transpose(1, 2),
            key.transpose(1, 2),
            value.transpose(1, 2),
            dropout_p=self.dropout if self.training else 0.0,
        )
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class _EncoderLayer(nn.Module):
    """The first tokens that ``TransformerEncoderLayer`` gives, with GELU and ``norm_first``."""

    def __init__(self, dropout: float, n_outputs: int):
        super().__init__()
        self.n_outputs = n_outputs
        self.self_attn = _SelfAttention(WIDTH, _HEADS, dropout, batch_first=True)
        self.linear1, self.linear2 = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        attended = self.self_attn(self.norm1(tokens), self.n_outputs)
        tokens = tokens[:, : self.n_outputs] + self.dropout(attended)
        hidden = self.dropout(nn.functional.gelu(self.linear1(self.norm2(tokens))))
        return tokens + self.dropout(self.linear2(hidden))


class LightViT(nn.Module):
    """Maps pictures ``(B, 3, H, W)`` to their class token, ``(B, 256)``."""

    def __init__(self, n_patches: int, dropout: float):
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH).requires_grad_(False)
        self.positions = nn.Parameter(0.3 * torch.randn(n_patches, WIDTH))
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        # Nothing reads the last layer's other tokens, so it computes only the class token.
        outputs = [1 + n_patches] * (_LAYERS - 1) + [1]
        self.layers = nn.Sequential(*(_EncoderLayer(dropout, count) for count in outputs))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, picture: Tensor) -> Tensor:
        tokens = self.patches(picture).flatten(2).mT + self.positions
        tokens = torch.cat([self.class_token.expand(tokens.shape[0], 1, -1), tokens], 1)
        return self.norm(self.layers(tokens)[:, 0])
