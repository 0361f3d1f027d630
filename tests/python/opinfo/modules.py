"""Samples of every module in `torch.nn`: PyTorch's own, and ours where it has none."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.testing._internal.common_modules import module_db

from argand.torch.tracing.tensors import map_tensors

from .samples import Sample, leaf, spread

# A module, and the arguments and keywords to call it with.
Case = tuple[Callable[[], nn.Module], tuple[Any, ...], dict[str, Any]]

# They only hold others or serve as a base, and compute nothing.
WITHOUT_SAMPLES = [
    "Container",
    "DataParallel",
    "Module",
    "ModuleDict",
    "ModuleList",
    "ParameterDict",
    "ParameterList",
    "RNNBase",
    "RNNCellBase",
]


def _classes(count: int, *shape: int) -> Tensor:
    return torch.randint(count, shape)


def _pooled(rank: int) -> tuple[Tensor, Tensor]:
    pool = getattr(nn, f"MaxPool{rank}d")(2, return_indices=True)
    return pool(torch.randn(2, 3, *[4] * rank))


def _images(rank: int) -> tuple[Tensor]:
    return (torch.randn(2, 4, *[3] * rank),)


def _rows(count: int) -> tuple[Tensor, ...]:
    return tuple(torch.randn(count, 3, 5))


# For each class, pairs of the constructor's arguments and a function that gives the call's.
_OURS: dict[str, list[tuple[tuple[Any, ...], Callable[[], tuple[Tensor, ...]]]]] = {
    "AdaptiveLogSoftmaxWithLoss": [((8, 6, [3]), lambda: (torch.randn(4, 8), _classes(6, 4)))],
    "AlphaDropout": [((0.25,), lambda: _rows(1))],
    "ChannelShuffle": [((2,), lambda: _images(2))],
    "CosineSimilarity": [((), lambda: _rows(2))],
    "CrossMapLRN2d": [((3,), lambda: _images(2))],
    "Dropout": [((p, inplace), lambda: _rows(1)) for p in (0.25, 1) for inplace in (False, True)],
    "EmbeddingBag": [
        ((5, 3, None, 2, False, mode), lambda: (_classes(5, 6), torch.tensor([0, 2, 2])))
        for mode in ("sum", "mean", "max")
    ],
    "FeatureAlphaDropout": [((0.25,), lambda: _images(2))],
    "Flatten": [((), lambda: _images(2))],
    "Fold": [((3, 2), lambda: (torch.randn(2, 8, 4),))],
    "Hardsigmoid": [((), lambda: _rows(1))],
    "Identity": [((), lambda: _rows(1))],
    "LazyLinear": [((2,), lambda: _rows(1))],
    "NLLLoss2d": [((), lambda: (*_images(2), _classes(4, 2, 3, 3)))],
    "PairwiseDistance": [((), lambda: _rows(2))],
    "PixelShuffle": [((2,), lambda: _images(2))],
    "PixelUnshuffle": [((3,), lambda: _images(2))],
    "RReLU": [((), lambda: _rows(1))],
    "Sequential": [((nn.Linear(5, 2), nn.Tanh()), lambda: _rows(1))],
    "SyncBatchNorm": [((4,), lambda: _images(2))],
    "TransformerDecoder": [
        ((nn.TransformerDecoderLayer(4, 2, 8, dropout), 1), lambda: tuple(torch.randn(2, 3, 2, 4)))
        for dropout in (0, 0.25)
    ],
    "TripletMarginLoss": [((), lambda: _rows(3))],
    "TripletMarginWithDistanceLoss": [((), lambda: _rows(3))],
    "Unflatten": [((1, (2, 2)), lambda: _images(2))],
    "Unfold": [((2,), lambda: _images(2))],
    "Upsample": [
        ((None, 2, mode), lambda rank=rank: _images(rank))
        for mode, rank in (("nearest", 2), ("linear", 1), ("bicubic", 2), ("trilinear", 3))
    ],
    "UpsamplingBilinear2d": [((5,), lambda: _images(2))],
    "UpsamplingNearest2d": [((5,), lambda: _images(2))],
}
for _rank in (1, 2, 3):
    _OURS[f"Dropout{_rank}d"] = [((0.25,), lambda rank=_rank: _images(rank))]
    _OURS[f"LazyBatchNorm{_rank}d"] = [((), lambda rank=_rank: _images(rank))]
    _OURS[f"LazyInstanceNorm{_rank}d"] = [((), lambda rank=_rank: _images(rank))]
    _OURS[f"MaxUnpool{_rank}d"] = [((2,), lambda rank=_rank: _pooled(rank))]

_THEIRS = {info.module_cls.__name__: info for info in module_db}
MODULES = sorted({*_THEIRS, *_OURS})


@dataclass
class FunctionalModule:
    """A module that takes its parameters and buffers as its first argument."""

    module: nn.Module
    decorators: Sequence[Any]

    def __call__(self, state: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        return torch.func.functional_call(self.module, state, args, kwargs)


def _cases(name: str, dtype: torch.dtype, training: bool) -> Iterator[Case]:
    if info := _THEIRS.get(name):
        for given in info.module_inputs_func(info, "cpu", dtype, True, training):
            made, called = given.constructor_input, given.forward_input
            if called is not None:
                yield (
                    lambda made=made: info.module_cls(*made.args, **made.kwargs),
                    called.args,
                    called.kwargs,
                )
        return
    for options, arguments in _OURS[name]:
        args = [x.to(dtype).requires_grad_() if x.is_floating_point() else x for x in arguments()]
        yield lambda options=options: getattr(nn, name)(*copy.deepcopy(options)), tuple(args), {}


def _sample(
    name: str, dtype: torch.dtype, number: int, case: Case, training: bool
) -> Sample | None:
    build, args, kwargs = case
    module = build().to(dtype).train(training)
    if getattr(module, "inplace", False):
        module.register_forward_pre_hook(lambda _, inputs: inputs[0].clone())
    args, kwargs = map_tensors(leaf, (args, kwargs))
    # The first call gives a lazy module its parameters, and the second shows if it is random.
    try:
        module(*args, **kwargs)
    except (RuntimeError, AttributeError):
        return None  # Eager has no kernel for this dtype.
    before = torch.get_rng_state()
    module(*args, **kwargs)
    comparable = torch.equal(before, torch.get_rng_state())
    state = map_tensors(leaf, dict([*module.named_parameters(), *module.named_buffers()]))
    op = FunctionalModule(module, _THEIRS[name].decorators if name in _THEIRS else ())
    return Sample(op, dtype, number, (state, *args), kwargs, comparable)


def module_samples(name: str, cap: int, among: Sequence[torch.dtype]) -> Iterator[Sample]:
    """At most `cap` for each dtype, of those in training mode and then in evaluation mode."""
    info = _THEIRS.get(name)
    dtypes = [d for d in among if not d.is_complex or (info and d in info.dtypes)]
    modes = (True,) if info and not info.train_and_eval_differ else (True, False)
    for turn, dtype in enumerate(dtypes):
        torch.manual_seed(0)
        every = [(case, mode) for mode in modes for case in _cases(name, dtype, mode)]
        for number in spread(len(every), cap, turn / len(dtypes)):
            if sample := _sample(name, dtype, number, *every[number]):
                yield sample
