"""The one training loop for all networks, and their export to ONNX."""

import copy
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from threatsift._util.arrays import Array

History = list[dict[str, float]]


@dataclass(frozen=True)
class Schedule:
    """Adam on binary cross-entropy, stopped once the validation loss has not improved for `patience` epochs."""

    learning_rate: float = 0.001
    batch_size: int = 64
    epochs: int = 50
    patience: int = 4
    # The rate is multiplied by this after each epoch.
    slowdown: float = 1.0
    # The longest gradient, or 0 for any. Recurrent networks' gradients can explode.
    clip: float = 0


def split_into_batches(inputs: Array, size: int, shuffle: bool) -> Iterable[tuple[Tensor, Tensor]]:
    """Yield each batch with the positions of its rows."""
    rows = torch.from_numpy(inputs)
    for positions in torch.split(torch.randperm(len(rows)) if shuffle else torch.arange(len(rows)), size):
        yield rows[positions], positions


def fit_network(
    network: nn.Module,
    training: tuple[Array, Array],
    validation: tuple[Array, Array],
    schedule: Schedule,
) -> History:
    """Leave the network with the weights of its best epoch, and return the curves."""
    # Tiny gradients otherwise take the processor's slow path: six times slower on a GRU.
    torch.set_flush_denormal(True)
    optimiser = torch.optim.Adam(network.parameters(), schedule.learning_rate, fused=True)
    labels, validation_labels = (torch.from_numpy(part[1].astype(np.float32)) for part in (training, validation))
    loss_of = nn.functional.binary_cross_entropy_with_logits
    history: History = []
    best_epoch, best_weights = 0, network.state_dict()
    for epoch in range(schedule.epochs):
        network.train()
        seen = torch.empty(len(labels))
        for inputs, positions in split_into_batches(training[0], schedule.batch_size, True):
            logits = network(inputs)
            optimiser.zero_grad()
            loss_of(logits, labels[positions]).backward()  # type: ignore[no-untyped-call]
            if schedule.clip:
                nn.utils.clip_grad_norm_(network.parameters(), schedule.clip)
            optimiser.step()
            seen[positions] = logits.detach()
        held = torch.from_numpy(compute_logits(network, validation[0]))
        history.append(
            {
                "training loss": float(loss_of(seen, labels)),
                "validation loss": float(loss_of(held, validation_labels)),
                "training accuracy": float(((seen > 0) == labels).float().mean()),
                "validation accuracy": float(((held > 0) == validation_labels).float().mean()),
            }
        )
        if epoch == 0 or history[-1]["validation loss"] < history[best_epoch]["validation loss"]:
            best_epoch, best_weights = epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= schedule.patience:
            break
        optimiser.param_groups[0]["lr"] *= schedule.slowdown
    network.load_state_dict(best_weights)
    torch.set_flush_denormal(False)
    return history


def compute_logits(network: nn.Module, inputs: Array) -> Array:
    """Run a network on all the inputs, without learning from them."""
    network.eval()
    logits = torch.empty(len(inputs))
    with torch.no_grad():
        for batch, positions in split_into_batches(inputs, 256, False):
            logits[positions] = network(batch)
    return logits.numpy()


def export_onnx(network: nn.Module, example: Array) -> bytes:
    """Return a network as ONNX. `example` needs two rows: with one, the batch size is frozen into the graph."""
    network.eval()
    axes = {"inputs": {0: "batch"}, "logits": {0: "batch"}}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is quick, handles recurrent layers and embeds no source paths.
        torch.onnx.export(
            network,
            (torch.from_numpy(example),),
            file,  # type: ignore[arg-type]
            input_names=["inputs"],
            output_names=["logits"],
            dynamic_axes=axes,
            dynamo=False,
        )
    return file.getvalue()
