"""What PyTorch's own layers, other libraries and ordinary training loops ask of a step."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from twins import Twins, adam, mse, sgd, small_batch, small_model, traces

from argand.torch import compile_step


@pytest.mark.parametrize(
    "make_layer",
    [
        lambda: nn.LSTM(4, 3, proj_size=2),
        lambda: nn.GRU(4, 2),
        lambda: parametrizations.weight_norm(nn.Linear(4, 2)),
        lambda: parametrizations.spectral_norm(nn.Linear(4, 2)),
    ],
)
def test_recurrent_and_normalised_layers(make_layer: Callable[[], nn.Module]) -> None:
    twins = Twins(make_layer().double(), sgd, lambda m, x, y: (m(x)[0] * y).sum(), small_batch(2))
    twins.check(steps=2)
    assert traces(twins.step) == 1


@pytest.mark.parametrize("keyword", ["mask", "src_key_padding_mask"])
def test_a_transformer_encoder_takes_no_shortcut_that_reads_its_mask(keyword: str) -> None:
    layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
    model = nn.TransformerEncoder(layer, 1).double().eval()
    batch = torch.randn(3, 3, 4, dtype=torch.float64), torch.ones(3, 3, dtype=torch.bool).triu(1)
    Twins(model, sgd, lambda m, x, mask: m(x, **{keyword: mask}).sin().sum(), batch).check(steps=2)
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_library_can_tell_whose_tensors_it_has_and_that_they_have_no_values() -> None:
    def loss_fn(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        loss = mse(model, x, y)
        assert type(loss).__module__ == "torch"
        assert torch.compiler.is_compiling() or loss.isfinite()
        return loss

    Twins(loss_fn=loss_fn).check()
    assert not torch.compiler.is_compiling()


def incremented(n: Any) -> Any:
    following = n
    following += 1
    return following * n


@pytest.mark.parametrize(
    "weight, variants",
    [
        (incremented, 1),
        (lambda n: 0.9**n * n / 7, 1),
        (lambda n: 2**-n, 1),
        (lambda n: {2: 3.0}.get(n, 1.0), 2),
        (lambda n: 3.0 if n % 2 in {0} else 1.0, 2),
    ],
)
def test_a_number_in_the_batch_keeps_to_python_s_rules(weight: Any, variants: int) -> None:
    x, y = small_batch()
    twins = Twins(loss_fn=lambda m, x, y, n: mse(m, x, y) * weight(n), batch=(x, y, 2))
    twins.check(x, y, 2)
    twins.check(x, y, 3)
    assert traces(twins.step) == variants


def test_one_cycle_changes_the_rate_and_a_beta() -> None:
    twins = Twins(make_optimizer=adam)
    schedulers = [torch.optim.lr_scheduler.OneCycleLR(o, 0.1, 6) for o in twins.optimizers]
    for _ in range(5):
        twins.check()
        for scheduler in schedulers:
            scheduler.step()
    assert traces(twins.step) == 1


def test_an_accumulated_gradient_is_not_left_behind() -> None:
    heads, batch = nn.ModuleDict({"a": small_model(), "b": small_model()}), small_batch()
    step = compile_step(
        heads, sgd(heads), lambda m, head, *b: mse(m[head], *b), ("a", *batch), accumulate=2
    )
    for head in "aab":
        step(head, *batch)
    with pytest.raises(ValueError, match="'b.0.bias' has an accumulated gradient"):
        step("a", *batch)


def test_state_at_odd_addresses_as_in_a_mapped_checkpoint() -> None:
    def misaligned(tensor: torch.Tensor) -> torch.Tensor:
        odd = torch.frombuffer(bytearray(tensor.nbytes + 1), dtype=tensor.dtype, offset=1)
        return odd.view(tensor.shape).copy_(tensor.detach())

    twins = Twins(nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2)).double())
    for tensor in (twins.model[0].weight, twins.model[1].running_mean):
        tensor.data = misaligned(tensor)
    twins.check(steps=2)
    twins.check(*map(misaligned, twins.batch))
