"""The networks of digits.py in PyTorch, sliced by the package loss-landscapes."""

from typing import Any

import numpy as np
import torch
from loss_landscapes import planar_interpolation
from loss_landscapes.metrics import Loss

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False


class ChannelsLast(torch.nn.Module):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


def model_of(layers: list[dict[str, np.ndarray]]) -> torch.nn.Module:
    parts: list[torch.nn.Module] = []
    for layer in layers:
        weights = torch.tensor(layer["w"], dtype=torch.float32)
        if weights.ndim == 4:
            module, weights = torch.nn.Conv2d(1, weights.shape[3], 3), weights.permute(3, 2, 0, 1)
            parts += [torch.nn.Unflatten(1, (1, 8, 8)), module, ChannelsLast()]
        else:
            parts.append(module := torch.nn.Linear(*weights.shape))
            weights = weights.T
        module.weight.data, module.bias.data = weights.contiguous(), torch.tensor(layer["b"], dtype=torch.float32)
        parts.append(torch.nn.ReLU())
    return torch.nn.Sequential(*parts[:-1]).to(DEVICE)


def torch_slice(plane: Any, side: int, threads: int) -> np.ndarray:
    """From -1 to 1. The package walks to and fro, and its even rows come out one cell further along v."""
    beyond = 1 + 2 / (side - 1)
    models = [model_of(plane.params_at(u, v)) for u, v in ((-1, -1), (beyond, -1), (-1, beyond))]
    images, labels = torch.tensor(plane.data[0], dtype=torch.float32), torch.tensor(plane.data[1])
    metric = Loss(torch.nn.CrossEntropyLoss(), images.to(DEVICE), labels.to(DEVICE))
    torch.set_num_threads(threads)
    with torch.no_grad():
        losses = planar_interpolation(*models, metric, steps=side)
    losses[::2] = np.column_stack([np.full(len(losses[::2]), np.nan), losses[::2, :-1]])
    return losses
