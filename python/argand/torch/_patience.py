"""Tells a function that would be traced for ever from one that only has many variants."""

from collections import Counter, deque

# Traces count for this many calls. One costs about as much as that many steps gain.
_CALLS = 200
# The most for one cause, for batches of new forms, and for all causes together.
_PER_CAUSE, _FOR_BATCHES, _IN_ALL = 12, 24, 40


class Patience:
    def __init__(self) -> None:
        self._traces: deque[tuple[int, str]] = deque()
        self._totals: Counter[str] = Counter()

    def is_exhausted(self, cause: str, call: int) -> bool:
        """Counts a trace. The cause is empty for a batch of a new form."""
        self._traces.append((call, cause))
        self._totals[cause] += 1
        while self._traces[0][0] < call - _CALLS:
            self._traces.popleft()
        count = sum(each == cause for _, each in self._traces)
        return count >= (_PER_CAUSE if cause else _FOR_BATCHES) or len(self._traces) >= _IN_ALL

    def commonest_cause(self) -> str:
        return Counter(cause for _, cause in self._traces).most_common(1)[0][0]

    def has_just_run_low(self, cause: str) -> bool:
        """Whether a cause comes too seldom to give up for, and yet has not stopped."""
        return self._totals[cause] == _IN_ALL
