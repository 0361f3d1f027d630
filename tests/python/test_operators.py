"""Some of PyTorch's OpInfo samples, others at each commit, and the edges they leave out."""

import math
from collections.abc import Callable

import pytest
import torch
from opinfo.check import Outcome, check_operator, check_samples
from opinfo.drawing import PAGE, SEED_VARIABLE, commit_seed, drawn_operators, drawn_samples
from opinfo.samples import OPERATORS
from opinfo.table import statuses_in, table
from torch import Tensor

from argand import _graph as g
from argand.torch import value_and_grad
from argand.torch.tracing.registry import RULES

SEED, DRAWN = commit_seed(), 55


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", drawn_operators(SEED, DRAWN))
def test_samples_agree_with_eager(name: str) -> None:
    check_samples(drawn_samples(SEED, name, 2), outcome := Outcome(name))
    assert not (outcome.wrong or outcome.refused), f"with {SEED_VARIABLE}={SEED}: {outcome}"


def test_every_operator_that_passes_is_drawn_by_some_commit() -> None:
    drawn = {name for seed in range(200) for name in drawn_operators(str(seed), DRAWN)}
    statuses = statuses_in(PAGE)
    assert drawn == {name for name in OPERATORS if statuses.get(name) == "passes"}


def test_one_row_of_the_table_changes_with_the_totals() -> None:
    before = table([Outcome("a", ["f32"], 2), Outcome("b", ["f32"], refused=["why"])], 48)
    outcomes = [Outcome("a", ["f32"], 2), Outcome("b", ["f32"], 3)]
    after = table(outcomes[1:], 48, before)
    assert after == table(outcomes, 48)
    assert "| passes | 2 |" in after and "5 samples agree" in after


def test_samples_that_need_pytorchs_kernel_do_not_pass() -> None:
    assert check_operator("linalg.ldl_factor", cap=2).status == "calls PyTorch"


@pytest.mark.parametrize("name", ["to_sparse", "nonzero", "unique", "item"])
def test_samples_are_refused(name: str) -> None:
    outcome = check_operator(name, cap=2)
    assert outcome.status == "refused", outcome


@pytest.mark.parametrize(
    ("broken", "part"),
    [(lambda x: g.sin(x) * 1.001, "result"), (lambda x: g.sin(g.stop_gradient(x)), "gradient")],
)
def test_a_wrong_rule_is_found(
    monkeypatch: pytest.MonkeyPatch, broken: Callable[[g.Tensor], g.Tensor], part: str
) -> None:
    monkeypatch.setitem(RULES, "sin", lambda _, x: broken(x))
    outcome = check_operator("sin", cap=1)
    assert [part in reason for reason in outcome.wrong] == [True] * 4


def assert_same(function: Callable[[Tensor], object], x: Tensor) -> None:
    (_, actual), _ = value_and_grad(lambda v: (v.sum(), function(v)))(x)
    torch.testing.assert_close(actual, function(x), rtol=1e-12, atol=1e-14, equal_nan=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tuple(x.sort(stable=True)),
        lambda x: tuple(x.sort(stable=True, descending=True)),
        lambda x: (x > 0).argsort(stable=True),
        lambda x: tuple(x.cummax(1)),
        lambda x: tuple(x.cummin(1)),
        lambda x: x.median(1).values,
        lambda x: torch.bucketize(x, torch.arange(3.0), right=True),
    ],
)
def test_order_with_ties_and_nans(function: Callable[[Tensor], object]) -> None:
    nan, inf = math.nan, math.inf
    rows = [[1, 1, 0, -0.0, 1, -inf, inf], [2, nan, 2, inf, nan, -1, 2]]
    assert_same(function, torch.tensor(rows, dtype=torch.float64))


@pytest.mark.parametrize("function", [torch.lgamma, torch.digamma, torch.erfinv])
def test_special_functions_at_poles_and_extremes(function: Callable[[Tensor], Tensor]) -> None:
    points = [0, 1e-200, 1e-9, 0.3, 0.5, 0.99, 0.999, 1, 2, 9.5, 10, 170.25, 1e300, math.inf]
    x = torch.tensor([*points, math.nan], dtype=torch.float64)
    assert_same(function, torch.cat([x, -x]))


def test_digamma_beside_a_pole() -> None:
    """It goes as -1 / distance there. Eager's own result has two correct digits."""
    x = torch.tensor(-1 + 2.0**-50, dtype=torch.float64)
    value, _ = value_and_grad(torch.digamma)(x)
    assert value.item() == pytest.approx(-(2.0**50), rel=1e-12)


def test_the_distance_from_a_point_to_itself_has_no_gradient() -> None:
    points = torch.tensor([[0.0, 0.0], [3.0, 4.0]])
    value, (gradient,) = value_and_grad(
        lambda x: torch.cdist(x, x, compute_mode="use_mm_for_euclid_dist").sum()
    )(points)
    assert value == 10
    torch.testing.assert_close(gradient, torch.tensor([[-1.2, -1.6], [1.2, 1.6]]))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("last", [False, True])
def test_embedding_bags_with_padding_and_an_empty_bag(mode: str, last: bool) -> None:
    def pooled(weight: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
        options = {"mode": mode, "padding_idx": 1, "include_last_offset": last}
        return torch.nn.functional.embedding_bag(indices, weight, offsets, **options).sin().sum()

    weight = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    bags = torch.tensor([4, 1, 0, 0, 2, 1, 3]), torch.tensor([0, 3, 3, 5, 7])
    value, (gradient, _, _) = value_and_grad(pooled)(weight, *bags)
    expected = pooled(weight, *bags)
    torch.testing.assert_close(
        (value, gradient), (expected, *torch.autograd.grad(expected, weight))
    )


def test_the_multilabel_loss_of_one_row_has_no_axis() -> None:
    def loss(x: Tensor) -> Tensor:
        return torch.nn.functional.multilabel_margin_loss(x, labels, reduction="none")

    labels = torch.tensor([2, 0, -1])
    assert_same(loss, torch.randn(3, dtype=torch.float64))


def test_margin_losses_pass_over_a_nan_and_the_labels_after_the_last() -> None:
    def losses(x: Tensor) -> Tensor:
        several = torch.nn.functional.multilabel_margin_loss(x, labels, reduction="none")
        return several + torch.nn.functional.multi_margin_loss(x, labels[:, 2], reduction="none")

    labels = torch.tensor([[2, -1, 0, 1], [-1, 3, 3, 0], [0, 1, 2, -1], [1, 1, 3, 2]])
    x = torch.randn(4, 4, dtype=torch.float64)
    assert_same(losses, x)
    x[:, 1] = math.nan
    value, _ = value_and_grad(lambda x: losses(x).sum())(x)
    torch.testing.assert_close(value, losses(x).sum())


def test_randperm_permutes() -> None:
    x = torch.arange(50.0)
    _, (shuffled,) = value_and_grad(lambda x: (x * torch.randperm(50)).sum())(x)
    assert not torch.equal(shuffled, x)
    assert torch.equal(shuffled.sort().values, x)
