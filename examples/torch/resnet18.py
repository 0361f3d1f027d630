"""Fine-tunes the pretrained ResNet-18 of `pip install timm`, with batch norm in training mode."""

import functools

import timm
import torch
import torch.nn.functional as F
from comparison import compare

CLASSES = 10


def loss_fn(model: torch.nn.Module, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return F.cross_entropy(model(images), labels)


def main() -> None:
    torch.manual_seed(0)
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=CLASSES)
    batches = [(torch.randn(4, 3, 64, 64), torch.randint(CLASSES, (4,)))] * 5
    sgd = functools.partial(torch.optim.SGD, lr=1e-3, momentum=0.9, weight_decay=1e-4)
    compare(model.train(), sgd, loss_fn, batches)


if __name__ == "__main__":
    main()
