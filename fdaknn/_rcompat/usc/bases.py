"""B-spline and Fourier bases as scikit-fda objects, with R's penalties and inner products."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from skfda.representation import FDataBasis
from skfda.representation.basis import Basis, BSplineBasis, FourierBasis

from fdaknn._rcompat.inputs import CurveArgument, CurvesLike, parse_range
from fdaknn._semimetrics.bases import build_gauss_rule, build_spline_basis
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_choice, check_integer, check_positive
from fdaknn.exceptions import InputError, InputTypeError

# The default roughness penalty of R's Data2fd, before division by the length of the domain.
DEFAULT_ROUGHNESS_PENALTY = 3e-8
# R's inprod stops Romberg integration at this relative change, or at 2**14 panels.
_ROMBERG_TOLERANCE = 1e-4
_MAX_ROMBERG_STEPS = 15
# Gauss-Legendre nodes per interval in a roughness penalty; exact up to polynomial degree 23.
_GAUSS_NODE_COUNT = 12
# How far a grid may exceed the domain of a basis, relative to the domain's length (heuristic).
_DOMAIN_TOLERANCE = 1e-9
# Relative cutoff of the singular values in a least-squares basis expansion (heuristic).
_SINGULAR_VALUE_CUTOFF = 1e-12


class BasisTooLargeError(InputError):
    """A basis is rank deficient on the grid of the curves."""


def create_bspline_basis(
    rangeval: ArrayLike = (0, 1), nbasis: int | None = None, norder: int = 4
) -> BSplineBasis:
    """Create a B-spline basis with equally spaced knots.

    Parameters
    ----------
    rangeval : pair of float, default=(0, 1)
        The endpoints of the domain.
    nbasis : int, default=None
        The number of basis functions, at least `norder`. None means `norder`.
    norder : int, default=4
        The order of the splines, which is their degree plus 1.

    Returns
    -------
    BSplineBasis
        The scikit-fda basis.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.create_bspline_basis((0, 6), 6).knots
    (0.0, 2.0, 4.0, 6.0)
    """
    order = check_integer("norder", norder, 1, 20)
    basis_size = check_integer("nbasis", order if nbasis is None else nbasis, order)
    domain = parse_range("rangeval", rangeval)
    return BSplineBasis(
        domain, order=order, knots=np.linspace(*domain, basis_size - order + 2).tolist()
    )


def create_fourier_basis(
    rangeval: ArrayLike = (0, 1), nbasis: int = 3, period: float | None = None
) -> FourierBasis:
    """Create a Fourier basis of a constant and ⌊nbasis/2⌋ harmonics.

    Parameters
    ----------
    rangeval : pair of float, default=(0, 1)
        The endpoints of the domain.
    nbasis : int, default=3
        The number of basis functions. An even number is increased by 1.
    period : float, default=None
        The period of the first harmonic. None means the length of the domain.

    Returns
    -------
    FourierBasis
        The scikit-fda basis.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.create_fourier_basis((0, 365), 6).n_basis
    7
    """
    period = None if period is None else check_positive("period", period)
    basis_size = check_integer("nbasis", nbasis, 1) | 1
    return FourierBasis(parse_range("rangeval", rangeval), basis_size, period)


def create_named_basis(type_basis: str, rangeval: ArrayLike, nbasis: int) -> Basis:
    """Return `nbasis` functions on `rangeval`; `type_basis` is "bspline" or "fourier"."""
    check_choice("type_basis", type_basis, ("bspline", "fourier"))
    create_basis = create_bspline_basis if type_basis == "bspline" else create_fourier_basis
    return create_basis(rangeval, nbasis)


def evaluate_basis(basis: Basis, points: FloatArray, nderiv: int = 0) -> FloatArray:
    """Return derivative `nderiv` of `basis` at `points`, with shape (n_points, n_basis).

    Raise InputError if `points` lie outside the domain of `basis`.
    """
    if not isinstance(basis, Basis):
        raise InputTypeError(
            f"A basis must come from create_bspline_basis or create_fourier_basis; got {basis!r}."
        )
    lower, upper = basis.domain_range[0]
    if max(lower - points.min(), points.max() - upper) > _DOMAIN_TOLERANCE * (upper - lower):
        raise InputError(
            f"The basis runs from {lower:g} to {upper:g}, but the curves from {points.min():g} to "
            f"{points.max():g}. Create it on their range, as with x.domain_range[0]."
        )
    if isinstance(basis, BSplineBasis):  # scikit-fda evaluates these one function at a time.
        return np.asarray(
            build_spline_basis(np.array(basis.knots), basis.order - 1)(points, nderiv)
        )
    return np.asarray((basis.derivative(order=nderiv) if nderiv else basis)(points)[..., 0].T)


def compute_roughness_factor(basis: Basis, nderiv: int = 2) -> FloatArray:
    """Return the triangular factor R of the roughness penalty of `basis`.

    For coefficients c, |Rc|² is the integral of the squared derivative of order `nderiv`.
    """
    lower, upper = basis.domain_range[0]
    breakpoints = getattr(basis, "knots", np.linspace(lower, upper, basis.n_basis + 1))
    nodes, weights = build_gauss_rule(np.array(breakpoints), _GAUSS_NODE_COUNT)
    derivatives = evaluate_basis(basis, nodes, check_integer("lfdobj", nderiv, 0, 10))
    return np.asarray(np.linalg.qr(derivatives * np.sqrt(weights)[:, None], mode="r"))


def compute_expansion_matrix(
    basis: Basis, grid: FloatArray, penalty: float | None = 0.0
) -> FloatArray:
    """Return the (n_basis, n_points) matrix that maps values on `grid` to coefficients in `basis`.

    The fit is least squares plus `penalty` times the integral of the squared second derivative;
    None means R's default penalty. Raise BasisTooLargeError if the fit is rank deficient.
    """
    design = evaluate_basis(basis, grid)
    if penalty is None:
        penalty = DEFAULT_ROUGHNESS_PENALTY / np.ptp(basis.domain_range[0])
    if penalty:
        design = np.vstack([design, np.sqrt(penalty) * compute_roughness_factor(basis)])
    # A Fourier basis has equal values at both endpoints of the domain, so its rank may be one less
    # than its size. Every least-squares solution then has the same values on the grid.
    if np.linalg.matrix_rank(design) < basis.n_basis - isinstance(basis, FourierBasis):
        raise BasisTooLargeError(
            f"{len(grid)} grid points cannot support {basis.n_basis} basis functions. Use fewer, "
            "or a range that the points fill."
        )
    return np.asarray(np.linalg.pinv(design, _SINGULAR_VALUE_CUTOFF)[:, : len(grid)])


def compute_basis_inner_products(first: Basis, second: Basis) -> FloatArray:
    """Return the inner products of two bases, with shape (first.n_basis, second.n_basis).

    This uses Romberg integration with R's stopping rule. Exact integrals differ by up to 3e-3,
    and would not reproduce R's coefficients.
    """
    lower, upper = first.domain_range[0]
    if not np.allclose(np.subtract(second.domain_range[0], (lower, upper)) / (upper - lower), 0):
        raise InputError("basis_x and basis_b must have the same range.")
    tableau_row: list[FloatArray] = []
    for step in range(_MAX_ROMBERG_STEPS):
        points, weights = np.linspace(lower, upper, 2**step + 1), np.ones(2**step + 1)
        weights[[0, -1]] = 0.5
        trapezoid_sum = (evaluate_basis(first, points).T * weights) @ evaluate_basis(second, points)
        # tableau_row[j] extrapolates the last j + 1 trapezoid sums to a panel width of 0.
        previous_row, tableau_row = tableau_row[:4], [trapezoid_sum * (upper - lower) / 2**step]
        for j, coarse_estimate in enumerate(previous_row, 1):
            tableau_row.append(tableau_row[-1] + (tableau_row[-1] - coarse_estimate) / (4**j - 1))
        if step >= 4:
            change = np.abs(tableau_row[4] - tableau_row[3]).max()
            if change < _ROMBERG_TOLERANCE * np.abs(tableau_row[4]).max():
                break
    return tableau_row[-1]


def compute_default_basis_size(n_points: int, nderiv: int) -> int:
    """Return fda.usc's default number of knots, or of basis functions, for `n_points` points."""
    return max(min(n_points // 3, (n_points - nderiv - 4) // 2), 0)


def fdata2fd(
    fdataobj: CurvesLike,
    type_basis: Literal["bspline", "fourier"] | None = None,
    nbasis: int | None = None,
    nderiv: int = 0,
    lambda_: float | None = None,
) -> FDataBasis:
    """Expand curves, or their derivatives, in a basis.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    type_basis : {"bspline", "fourier"}, default=None
        The type of basis. None means cubic B-splines.
    nbasis : int, default=None
        The number of basis functions. None means about a third of the number of grid points.
    nderiv : int, default=0
        The order of the derivative; at most 3 with B-splines.
    lambda_ : float, default=None
        The penalty on the integral of the squared second derivative. None means 3e-8 divided
        by the length of the domain.

    Returns
    -------
    FDataBasis
        scikit-fda's counterpart of R's `fd`.

    See Also
    --------
    fdata_deriv : Derivatives on the grid of the curves.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import usc
    >>> t = np.linspace(0, 10, 21)
    >>> usc.fdata2fd(usc.fdata(t**2, t), nderiv=1)(2.2).round(4).item()
    4.4
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    nderiv = check_integer("nderiv", nderiv, 0, 10)
    if type_basis != "fourier":
        check_integer("nderiv", nderiv, 0, 3, " with cubic B-splines")
    basis_size = (
        max(compute_default_basis_size(curves.n_points, nderiv), 4) if nbasis is None else nbasis
    )
    basis = create_named_basis(type_basis or "bspline", curves.rangeval, basis_size)
    penalty = None if lambda_ is None else check_positive("lambda_", lambda_, allow_zero=True)
    expanded_curves = FDataBasis(
        basis, curves.matrix @ compute_expansion_matrix(basis, curves.grid, penalty).T
    )
    return expanded_curves.derivative(order=nderiv) if nderiv else expanded_curves
