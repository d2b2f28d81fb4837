"""A kernel that counts its transfers, in a module that Dask workers can import."""

from collections import Counter
from uuid import uuid4

_unpickle_counts = Counter()


class UnpickleCountingKernel:
    """A kernel that counts how often it is unpickled in each process."""

    def __init__(self):
        self.name = uuid4().hex

    def __call__(self, u):
        return 1 - u**2

    def __setstate__(self, state):
        self.name = state["name"]
        _unpickle_counts[self.name] += 1


def get_unpickle_count(name):
    return _unpickle_counts[name]
