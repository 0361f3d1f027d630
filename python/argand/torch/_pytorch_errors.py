"""PyTorch's errors that only a trace meets, in the words of what the user's code has done."""

from collections.abc import Callable

from argand.torch.arguments.stand_ins import Arguments
from argand.torch.tracing.problems import TraceError, line_of, refusal

# Words of PyTorch's message, what else must hold, and the refusal.
_KNOWN: tuple[tuple[str, Callable[[Arguments], bool], str], ...] = (
    (
        "not have been used in the graph",
        Arguments.has_history,
        "takes a derivative by a tensor that only an argument's history leads to: compute that "
        "argument inside",
    ),
    # Stand-ins are leaves, to which autograd allows no write.
    (
        "leaf Variable",
        Arguments.requires_grad,
        "writes to a parameter, or to an argument that requires grad: write to a clone",
    ),
)


def refusal_for(
    error: RuntimeError, arguments: Arguments, shares_memory: bool
) -> TraceError | None:
    """None if eager PyTorch would raise the error too."""
    if shares_memory and not isinstance(error, TraceError):
        what = "writes to arguments that share memory, in a way that is not followed: pass a clone"
        return refusal(what, line_of(error))
    found = (what for words, holds, what in _KNOWN if words in str(error) and holds(arguments))
    return refusal(what, line_of(error)) if (what := next(found, "")) else None
