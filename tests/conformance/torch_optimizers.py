"""Writes torch_optimizers.json: what PyTorch makes of the cases of optimizers_test.cc."""

import json
from pathlib import Path

import torch
from torch.optim import SGD, Adagrad, Adam, AdamW, RMSprop

STEPS = 100
SIZE = 7
DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
CASES = {
    "sgd": (SGD, {"lr": 0.05}),
    "dampened": (SGD, {"lr": 0.05, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
    "nesterov": (SGD, {"lr": 0.02, "momentum": 0.8, "nesterov": True, "maximize": True}),
    "adam": (Adam, {"lr": 0.05}),
    "decayed": (Adam, {"lr": 0.05, "betas": (0.7, 0.9), "eps": 0.1, "weight_decay": 0.2}),
    "amsgrad": (Adam, {"lr": 0.05, "betas": (0.9, 0.6), "amsgrad": True, "maximize": True}),
    "adamw": (AdamW, {"lr": 0.05}),
    "adamw_amsgrad": (AdamW, {"lr": 0.05, "amsgrad": True, "weight_decay": 0.3, "maximize": True}),
    "rmsprop": (RMSprop, {"lr": 0.03}),
    "centered": (
        RMSprop,
        {"lr": 0.02, "alpha": 0.9, "eps": 0.01, "momentum": 0.5, "centered": True},
    ),
    "rmsprop_decayed": (RMSprop, {"lr": 0.03, "weight_decay": 0.2, "maximize": True}),
    "adagrad": (Adagrad, {"lr": 0.3}),
    "adagrad_decayed": (
        Adagrad,
        {
            "lr": 0.3,
            "lr_decay": 0.02,
            "initial_accumulator_value": 0.5,
            "eps": 0.01,
            "weight_decay": 0.1,
            "maximize": True,
        },
    ),
}


def pattern(step, dtype, size=SIZE):
    real, imag = (((7 * step + 13 * torch.arange(size) + k) % 17 - 6) / 8 for k in (0, 5))
    return (torch.complex(real, imag) if dtype.is_complex else real).to(dtype)


def train(optimizer_class, options, dtype):
    """16-bit parameters compute in f32 and store in 16 bits, which is what fused=True does."""
    narrow = dtype.itemsize == 2
    fused = narrow and optimizer_class in (Adam, AdamW, Adagrad)
    wide = torch.float32 if narrow and not fused else dtype
    p = pattern(-1, wide).requires_grad_()
    optimizer = optimizer_class([p], **options, **({"fused": True} if fused else {}))
    for step in range(STEPS):
        p.grad = pattern(step, wide)
        optimizer.step()
        for tensor in [p, *optimizer.state[p].values()]:
            if tensor.dim() == 1:
                tensor.data.copy_(tensor.data.to(dtype))
    return (torch.view_as_real(p) if dtype.is_complex else p).flatten().tolist()


def regression():
    model = torch.nn.Linear(3, 1, dtype=torch.float64)
    model.weight.data = pattern(0, torch.float64, 3)[None]
    model.bias.data.zero_()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    x = pattern(1, torch.float64, 33).reshape(11, 3) * 0.1
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True) + 0.3).backward()
        optimizer.step()
    return model.weight[0].tolist() + model.bias.tolist()


answers = {
    f"{case}_{name}": train(*CASES[case], dtype) for case in CASES for name, dtype in DTYPES.items()
}
answers["regression"] = regression()
rows = ",\n".join(f'"{name}": {json.dumps(values)}' for name, values in answers.items())
Path(__file__).with_suffix(".json").write_text("{\n" + rows + "\n}\n")
