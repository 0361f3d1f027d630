"""What earlier traces have learnt, for the next one to start from."""

import enum
from dataclasses import dataclass, field

from argand.torch.arguments import sharing
from argand.torch.tracing.guesses import Answers
from argand.torch.watching.places import Place


class Differentiation(enum.Enum):
    """Who takes the gradients of `backward()`."""

    # Argand, unless some code could watch the pass.
    ARGAND = enum.auto()
    # PyTorch's engine, for one trace, whose operations give the values that branches need.
    PROBING = enum.auto()
    # Argand again, with those values at hand.
    PROBED = enum.auto()
    ENGINE = enum.auto()


@dataclass(frozen=True)
class Plan:
    # The positions of the leaves that the code is given as they are. None means all.
    plain: frozenset[int] | None = frozenset()
    groups: sharing.Groups = ()
    # Where values are kept that change from call to call.
    variables: tuple[Place, ...] = ()
    differentiation: Differentiation = Differentiation.ARGAND
    # Whether `torch.cond`, the recurrent layers and their kin run as plain Python.
    unrolls: bool = False
    answers: Answers = field(default_factory=dict, compare=False)
    # Whether the leaves that the code has made get their `.grad` too.
    serves_all_leaves: bool = False
    # Whether the end of a log is one live value, whatever its length.
    has_series: bool = True
