"""Tiny matrices are merged, and like formulas batched, with eager's results."""

import math
import random
import re

import pytest
import torch
from torch import nn
from twins import Twins


def rotation(angles):
    """Takes the angles along the last axis."""
    c, s = (angles[..., 0] / 2).cos(), (angles[..., 0] / 2).sin()
    phase = torch.exp(0.5j * angles[..., 1])
    return torch.stack([c / phase, -s / phase, s * phase, c * phase], -1).unflatten(-1, (2, 2))


def around(state, axis, size):
    return state.reshape(len(state), math.prod(state.shape[1:axis]), size, -1)


def by_einsum(gate, state, axis):
    batch = "n" if gate.dim() == 3 else ""
    flat = around(state, axis, gate.shape[-1])
    return torch.einsum(f"{batch}ij,najb->naib", gate, flat).reshape(state.shape)


def by_matmul(gate, state, axis):
    gate = gate[:, None] if gate.dim() == 3 else gate
    return (gate @ around(state, axis, gate.shape[-1])).reshape(state.shape)


def by_tensordot(gate, state, axis):
    if gate.dim() == 3 or gate.shape[-1] != state.shape[axis]:
        return by_einsum(gate, state, axis)
    return torch.tensordot(gate, state, ([1], [axis])).movedim(0, axis)


def from_the_right(gate, state, axis):
    if gate.dim() == 3 or gate.shape[-1] != state.shape[axis]:
        return by_matmul(gate, state, axis)
    return (state.transpose(axis, -1) @ gate.T).transpose(axis, -1)


WAYS = by_einsum, by_matmul, by_tensordot, from_the_right


class Circuit(nn.Module):
    def __init__(self, seed):
        super().__init__()
        chance = random.Random(seed)
        self.sizes = [chance.choice((2, 2, 2, 3)) for _ in range(chance.randint(6, 8))]
        self.angles = nn.Parameter(torch.rand(40, 2, dtype=torch.float64))
        self.apart = nn.ParameterList(torch.rand(2, dtype=torch.float64) for _ in range(10))
        self.dense = nn.Parameter(torch.randn(9, 9, dtype=torch.complex128) / 2)
        kinds = "sliced", "sliced", "apart", "data", "dense", "pair", "phase"
        self.gates = [
            (chance.choice(kinds), chance.randint(1, len(self.sizes)), chance.choice(WAYS))
            for _ in range(40)
        ]

    def forward(self, state, data):
        state = state.reshape(-1, *self.sizes)
        for number, (kind, axis, apply) in enumerate(self.gates):
            size = math.prod(state.shape[axis : axis + (2 if kind == "pair" else 1)])
            if kind == "phase":
                state = state * torch.exp(1j * self.angles[number, 0])
            elif size != 2 or kind == "dense":
                state = apply(self.dense[:size, :size], state, axis)
            else:
                own = self.apart[number % 10] if kind == "apart" else self.angles[number]
                state = apply(rotation(own * data if kind == "data" else own), state, axis)
        return state.flatten(1)


def energy(model, state, data):
    chances = model(state, data).abs().square()
    return (
        chances * torch.linspace(0, 1, chances.shape[1], dtype=torch.float64)
    ).sum() / chances.sum()


@pytest.mark.parametrize("seed", range(6))
def test_a_random_circuit(seed):
    torch.manual_seed(seed)
    model, count = Circuit(seed), 1 + seed % 3
    state = torch.randn(count, math.prod(model.sizes), dtype=torch.complex128)
    batch = state, torch.rand(count, 2, dtype=torch.float64)
    Twins(model, loss_fn=energy, batch=batch).check(steps=2)


def layer(model, state, on_gate=lambda qubit, gate, state: (gate, state)):
    state = state.reshape(1, *[2] * 9)
    for qubit, angles in enumerate(model[0]):
        gate, state = on_gate(qubit, rotation(angles), state)
        state = by_einsum(gate, state, qubit + 1)
    return (state.flatten().real * torch.linspace(0, 1, 512, dtype=torch.float64)).sum()


def twins_of(loss_fn):
    model = nn.ParameterList([torch.rand(9, 2, dtype=torch.float64)])
    return Twins(model, loss_fn=loss_fn, batch=(torch.randn(512, dtype=torch.complex128),))


def test_nine_gates_make_three_passes_and_one_formula(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_DUMP_DIR", str(tmp_path))
    twins_of(layer).check()
    (dump,) = tmp_path.rglob("*small-tensors.mlir")
    assert len(re.findall(r"argand\.matmul", dump.read_text())) == 3

    def two_dozen(model, state):
        return sum((rotation(x) @ state.view(2, -1)).abs().max() for x in model[0].repeat(3, 1))

    dump.unlink()
    twins_of(two_dozen).check()
    (dump,) = tmp_path.rglob("*small-tensors.mlir")
    assert len(re.findall(r"argand\.cos", dump.read_text())) == 1


@pytest.mark.parametrize("part", [0, 1], ids=["gate", "state"])
def test_what_lies_between_two_gates_keeps_its_own_gradient(part):
    def loss_fn(model, state):
        kept = []
        value = layer(model, state, lambda _, *both: kept.append(both) or both)
        (slope,) = torch.autograd.grad(value, kept[4][part], create_graph=True)
        return value + slope.abs().square().sum()

    twins_of(loss_fn).check()


def test_a_detached_gate_or_state_passes_no_gradient():
    def detach(qubit, gate, state):
        return gate.detach() if qubit == 5 else gate, state.detach() if qubit == 2 else state

    twins_of(lambda model, state: layer(model, state, detach)).check()


def test_a_formula_that_is_only_logged_gets_no_gradient():
    def loss_fn(model, state):
        # The slope of the last is infinite.
        inputs = [*model[0][:, 0], model[0][0, 1] * 0]
        gates = [torch.stack([x.sqrt(), x.cos(), -x, x * x]).view(2, 2) for x in inputs]
        sums = [(gate @ state.real.view(2, -1)).sin().sum() for gate in gates]
        return sum(sums[:-1]) + sums[-1].detach()

    twins_of(loss_fn).check()
