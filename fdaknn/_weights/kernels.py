"""The registry of kernels on [0, 1]."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import spherical_jn

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError

# A vectorised function from scaled distances u = d / h to kernel values K(u).
KernelFunction = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class Kernel:
    """A kernel K(u), up to a constant factor, which `function` evaluates.

    `series` holds its non-negative coefficients in powers of 1 - u**`power`, which let one pass
    along a neighbour list compute the estimates for every k. It is empty for a user's kernel. An
    `unbounded` kernel has support beyond u = 1.
    """

    name: str
    function: KernelFunction
    series: tuple[float, ...] = ()
    power: int = 2
    unbounded: bool = False


def _build_polynomial_kernel(name: str, degree: int, power: int = 2) -> Kernel:
    """Return the kernel (1 - u**`power`)**`degree`."""
    return Kernel(name, lambda u: (1 - u**power) ** degree, (0.0,) * degree + (1.0,), power)


def _compute_cosine_coefficient(j: int) -> float:
    """Return the coefficient of (1 - u²)**`j` in the series of cos(πu / 2)."""
    return float(spherical_jn(j - 1, np.pi / 2) * (np.pi / 2) ** (j + 1) / 2**j / math.factorial(j))


# The built-in kernels by name. The cosine and Gaussian series are truncated where their terms fall
# below the rounding error.
KERNELS = {
    kernel.name: kernel
    for kernel in (
        _build_polynomial_kernel("uniform", 0),
        _build_polynomial_kernel("triangular", 1, power=1),
        _build_polynomial_kernel("epanechnikov", 1),
        _build_polynomial_kernel("quartic", 2),
        _build_polynomial_kernel("triweight", 3),
        Kernel(
            "cosine",
            lambda u: np.sin(np.pi / 2 * (1 - u)),
            (0.0, *map(_compute_cosine_coefficient, range(1, 11))),
        ),
        Kernel(
            "gaussian",
            lambda u: np.exp(-(u**2) / 2),
            tuple(0.5**j / math.factorial(j) for j in range(14)),
            unbounded=True,
        ),
    )
}


def resolve_kernel(kernel: str | KernelFunction) -> Kernel:
    """Return the built-in kernel that `kernel` names, or wrap a user's function.

    A scalar function is vectorised. Raise InputError if the name is unknown, or if the function is
    negative, non-finite or zero throughout (0, 1].
    """
    if not callable(kernel):
        check_choice("kernel", kernel, KERNELS)
        return KERNELS[kernel]
    try:
        np.broadcast_to(kernel(np.array([0.25, 0.5])), 2)
        function: KernelFunction = kernel
    except TypeError, ValueError:
        function = np.vectorize(kernel, otypes=[float])

    def evaluate_checked(u: FloatArray) -> FloatArray:
        kernel_values = np.broadcast_to(np.asarray(function(u), dtype=float), u.shape)
        if (invalid := np.flatnonzero(~np.isfinite(kernel_values) | (kernel_values < 0))).size:
            raise InputError(
                f"The kernel returned {kernel_values[invalid[0]]} at u = {u[invalid[0]]:g}; "
                "it must be finite and not negative on [0, 1]."
            )
        return kernel_values

    if not evaluate_checked(np.linspace(0, 1, 101)[1:]).any():
        raise InputError("The kernel is zero throughout [0, 1]; it must be positive somewhere.")
    return Kernel(getattr(kernel, "__name__", "user's"), evaluate_checked)
