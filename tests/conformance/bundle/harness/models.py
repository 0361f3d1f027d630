"""The eighteen workloads, by their names."""

import field_models
import torch
import torch_models


def build(name: str) -> torch_models.Workload:
    torch.manual_seed(0)
    return (field_models.WORKLOADS | torch_models.WORKLOADS)[name]()
