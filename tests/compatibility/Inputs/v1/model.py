"""The model that the files of this folder hold, and how PyTorch gave the expected values."""

import torch
from safetensors.torch import save_file
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.filter = nn.Parameter(torch.randn(4, dtype=torch.complex64))
        self.mix = nn.Parameter(torch.randn(4, 3, dtype=torch.complex128) / 4)
        self.bias = nn.Parameter(torch.randn(3, dtype=torch.float64))


def loss_fn(model, x, label):
    spectrum = torch.fft.fft(x) * model.filter.to(torch.complex128)
    return nn.functional.cross_entropy((spectrum @ model.mix).abs() + model.bias, label)


def save(tensors, path):
    wide = {name: x for name, x in tensors.items() if x.dtype == torch.complex128}
    pairs = {name: torch.view_as_real(x) for name, x in wide.items()}
    save_file(tensors | pairs, path, {f"argand.dtype.{name}": "c128" for name in wide})


def start():
    torch.manual_seed(0)
    model = Model()
    batch = torch.randn(5, 4, dtype=torch.float64), torch.tensor([0, 2, 1, 1, 0])
    return model, torch.optim.Adam(model.parameters(), lr=0.05), batch


if __name__ == "__main__":
    model, optimizer, batch = start()
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(loss_fn(model, *batch))
        losses[-1].backward()
        optimizer.step()
    save({"x": batch[0], "label": batch[1]}, "batch.safetensors")
    # The checkpoint is from after the third step.
    save({"loss": torch.stack(losses[3:]).detach(), **model.state_dict()}, "expected.safetensors")
