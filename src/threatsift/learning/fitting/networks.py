"""The networks for tables. Each maps a batch of scaled rows to one logit a row."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def _build_dense_head(widths: Sequence[int], dropout: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1), nn.Flatten(0))


def build_mlp(features: int, units: int = 128, dropout: float = 0.1) -> nn.Module:
    """Build a perceptron with two hidden layers."""
    return _build_dense_head((features, units, units // 2), dropout)


def build_cnn(features: int, units: int = 32, dropout: float = 0.1) -> nn.Module:
    """Build a network of one-dimensional convolutions along the columns."""
    return nn.Sequential(
        nn.Unflatten(1, (1, features)),
        nn.Conv1d(1, units, 3, padding=1),
        nn.ReLU(),
        nn.Conv1d(units, units, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        _build_dense_head((units * ((features + 1) // 2), 64), dropout),
    )


class ColumnLstm(nn.Module):
    """A network that reads the columns as a sequence, a few at each step."""

    def __init__(self, features: int, units: int = 64, dropout: float = 0.1, step_width: int = 6) -> None:
        super().__init__()
        self.step_width, self.steps = step_width, -(-features // step_width)
        self.padding = self.steps * step_width - features
        self.lstm = nn.LSTM(step_width, units, batch_first=True)
        self.head = _build_dense_head((units, units), dropout)

    def forward(self, rows: Tensor) -> Tensor:
        steps = nn.functional.pad(rows, (0, self.padding)).reshape(-1, self.steps, self.step_width)
        logits: Tensor = self.head(self.lstm(steps)[0][:, -1])
        return logits


class _Dropout(nn.Module):
    """Dropout whose masks are windows of one long random vector.

    Drawing fresh masks took half of the transformer's training time on a CPU.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self._noise = torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        size = values.numel()
        if len(self._noise) < 2 * size:
            self._noise = (torch.rand(2 * size) >= self.rate) / (1 - self.rate)
        start = int(torch.randint(len(self._noise) - size, ()))
        return values * self._noise[start : start + size].view_as(values)


class EncoderBlock(nn.Module):
    """One block of a transformer: attention, and then a feed-forward layer."""

    def __init__(self, width: int, heads: int, head_size: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.head_size = heads, head_size
        self.query_key_value = nn.Linear(width, 3 * heads * head_size)
        self.output = nn.Linear(heads * head_size, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, feed_forward), nn.ReLU(), nn.Linear(feed_forward, width))
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.dropout = _Dropout(dropout)

    def attend(self, steps: Tensor) -> Tensor:
        """Apply self-attention with several heads."""
        query, key, value = self.query_key_value(steps).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = torch.softmax(query @ key.transpose(2, 3) / self.head_size**0.5, 3)
        attended: Tensor = self.output((weights @ value).transpose(1, 2).flatten(2))
        return attended

    def attend_projected(self, narrow: Tensor, projection: nn.Linear) -> Tensor:
        """Compute `attend(projection(narrow))`, with the weight matrices multiplied together first.

        All that precedes the softmax is linear in the 16 values of a step, so this is the same
        function with the same gradients, for a fraction of the arithmetic.
        """
        narrow = nn.functional.pad(narrow, (0, 1), value=1.0)  # the constant carries the biases
        affine = torch.cat([projection.weight.T, projection.bias[None]]) @ self.query_key_value.weight.T
        affine = torch.cat([affine[:-1], affine[-1:] + self.query_key_value.bias])
        query, key, value = affine.reshape(-1, 3, self.heads, self.head_size).permute(1, 2, 0, 3).unbind(0)
        affinity = (query @ key.transpose(1, 2)).transpose(0, 1).flatten(1) / self.head_size**0.5
        mixing = (value @ self.output.weight.T.reshape(self.heads, self.head_size, -1)).flatten(0, 1)
        steps, values = narrow.shape[1:]
        asked = (narrow @ affinity).reshape(-1, steps * self.heads, values)
        gathered = torch.softmax(asked @ narrow.transpose(1, 2), 2) @ narrow
        return nn.functional.linear(gathered.reshape(-1, steps, self.heads * values), mixing.T, self.output.bias)

    def forward(self, steps: Tensor, attended: Tensor) -> Tensor:
        steps = self.norms[0](steps + self.dropout(attended))
        encoded: Tensor = self.norms[1](steps + self.dropout(self.feed_forward(steps)))
        return encoded


class FlowTransformer(nn.Module):
    """The network of Kanagaraj et al. (2026), whose settings are the defaults."""

    STEPS, STEP_VALUES, WIDTH = 10, 16, 256

    def __init__(
        self,
        features: int,
        head_size: int = 256,
        heads: int = 2,
        feed_forward: int = 2,
        blocks: int = 1,
        dropout: float = 0.3,
        units: int = 128,
    ) -> None:
        super().__init__()
        self.to_steps = nn.Linear(features, self.STEPS * self.STEP_VALUES)
        self.projection = nn.Linear(self.STEP_VALUES, self.WIDTH)
        self.blocks = nn.ModuleList(
            EncoderBlock(self.WIDTH, heads, head_size, feed_forward, dropout) for _ in range(blocks)
        )
        self.head = _build_dense_head((self.WIDTH, units, units // 2), dropout)

    def forward(self, rows: Tensor) -> Tensor:
        narrow = self.to_steps(rows).reshape(-1, self.STEPS, self.STEP_VALUES)
        steps = self.projection(narrow)
        for number, block in enumerate(self.blocks):
            assert isinstance(block, EncoderBlock)
            steps = block(steps, block.attend(steps) if number else block.attend_projected(narrow, self.projection))
        logits: Tensor = self.head(steps.mean(1))
        return logits


NETWORKS = {"mlp": build_mlp, "cnn": build_cnn, "lstm": ColumnLstm, "transformer": FlowTransformer}
