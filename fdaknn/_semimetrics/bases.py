"""Linear maps that smooth a curve on a B-spline or Fourier basis and differentiate it."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from scipy.interpolate import BSpline

from fdaknn._curves.transforms import MAX_CONDITION_NUMBER
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.validation import check_integer
from fdaknn.exceptions import InputError

# Values of the `quadrature` argument. "gauss6" is R's six-point rule over the whole range.
QUADRATURES = ("exact", "gauss6")
# Maximum number of knots, basis functions or components, whose cost is cubic (heuristic).
MAX_BASIS_SIZE = 2000

_get_legendre_rule = cache(np.polynomial.legendre.leggauss)


def build_gauss_rule(edges: FloatArray, node_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the nodes and weights of a composite Gauss-Legendre rule.

    Each interval between consecutive `edges` has `node_count` nodes.
    """
    nodes, weights = _get_legendre_rule(node_count)
    half_widths = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half_widths * (nodes + 1)).ravel(), (half_widths * weights).ravel()


def build_spline_basis(edges: FloatArray, degree: int) -> BSpline:
    """Return the B-spline basis of `degree` with breakpoints `edges`.

    Calling it as `basis(points, nu)` gives the `nu`-th derivatives as `[point, function]`.
    """
    knots = np.concatenate([[edges[0]] * degree, edges, [edges[-1]] * degree])
    return BSpline(knots, np.eye(len(edges) + degree - 1), degree)


def _compute_derivative_axes(
    grid: FloatArray,
    order: int,
    basis: Callable[[FloatArray, int], FloatArray],
    quadrature_rule: tuple[FloatArray, FloatArray],
    argument_text: str,
) -> FloatArray:
    """Return axes `[function, point]` that turn L2 distance between derivatives into Euclidean.

    The derivatives, of the given `order`, are those of least-squares fits on `basis`. The basis
    and `quadrature_rule` (nodes, weights) are on [0, 1], where they are well scaled. Raise
    InputError, quoting `argument_text`, if the fit is ill-conditioned or exceeds free memory.
    """
    span = grid[-1] - grid[0]
    function_count = basis(np.zeros(1), 0).shape[1]
    nodes, weights = quadrature_rule
    check_memory(32 * function_count * (len(grid) + len(nodes)), argument_text, "Lower it.")
    design = basis((grid - grid[0]) / span, 0)
    left_vectors, singular_values, right_vectors = np.linalg.svd(design, full_matrices=False)
    if (
        len(singular_values) < design.shape[1]
        or singular_values[0] > MAX_CONDITION_NUMBER * singular_values[-1]
    ):
        raise InputError(
            f"{argument_text} asks for {design.shape[1]} basis functions, which this grid of "
            f"{len(grid)} points cannot support. Lower it."
        )
    gram_factor = np.linalg.qr(basis(nodes, order) * np.sqrt(weights)[:, None], mode="r")
    axes: FloatArray = (
        (gram_factor @ right_vectors.T / singular_values) @ left_vectors.T * span ** (0.5 - order)
    )
    if order > 0:
        # Curves that differ by a constant must tie exactly.
        axes -= axes.mean(axis=1, keepdims=True)
    return axes


@lru_cache(maxsize=64)
def compute_spline_axes(grid_bytes: bytes, order: int, nknot: int, quadrature: str) -> FloatArray:
    """Return the axes `[function, point]` of the `deriv` term, for `nknot` interior knots.

    They do not depend on the curves, so they are cached for refits. `grid_bytes` is the grid in
    hashable form.
    """
    grid = np.frombuffer(grid_bytes)
    # Equally spaced knots would leave some intervals of a strongly non-uniform grid empty.
    edges = (np.quantile(grid, np.linspace(0, 1, nknot + 2)) - grid[0]) / (grid[-1] - grid[0])
    if quadrature == "exact":
        quadrature_rule = build_gauss_rule(edges, 3)
    else:
        quadrature_rule = build_gauss_rule(edges[[0, -1]], 6)
    basis = build_spline_basis(edges, order + 2)
    argument_text = f"nknot={nknot} with order={order}"
    return _compute_derivative_axes(grid, order, basis, quadrature_rule, argument_text)


def build_derivative_matrix(
    grid: FloatArray, order: int, nbasis: int, penalty: float
) -> FloatArray:
    """Return the matrix that maps a curve's values on `grid` to its derivative of `order`.

    `nbasis` cubic B-splines on equally spaced knots are fitted with `penalty` on the integral of
    the squared second derivative. The derivative is then projected on the same basis by least
    squares, and evaluated on `grid`.
    """
    check_integer("nbasis", nbasis, 4, MAX_BASIS_SIZE, ", the limit")
    span = grid[-1] - grid[0]
    edges, points = np.linspace(0, 1, nbasis - 2), (grid - grid[0]) / span
    basis, dense_points = build_spline_basis(edges, 3), np.linspace(0, 1, 10 * nbasis + 1)
    nodes, weights = build_gauss_rule(edges, 2)
    roughness = basis(nodes, 2) * np.sqrt(weights * penalty / span**3)[:, None]
    to_coefficients = np.linalg.pinv(np.vstack([basis(points), roughness]))[:, : len(grid)]
    to_derivative = np.linalg.lstsq(basis(dense_points), basis(dense_points, order))[0]
    matrix: FloatArray = basis(points) @ to_derivative @ to_coefficients / span**order
    return matrix


@lru_cache(maxsize=64)
def compute_fourier_axes(
    grid_bytes: bytes, order: int, nbasis: int, quadrature: str, period: float | None
) -> FloatArray:
    """Return the axes `[function, point]` of the `fourier` term.

    `grid_bytes` is the grid in hashable form. A `period` of None means the range of the grid.
    """
    grid = np.frombuffer(grid_bytes)
    cycles = 1.0 if period is None else (grid[-1] - grid[0]) / period
    frequencies = 2 * np.pi * cycles * np.arange(1, nbasis // 2 + 1)

    def evaluate_basis(points: FloatArray, nu: int) -> FloatArray:
        angles = np.outer(points, frequencies) + nu * np.pi / 2
        constant = np.full((len(points), 1), float(nu == 0))
        return np.hstack(
            [constant, np.sin(angles) * frequencies**nu, np.cos(angles) * frequencies**nu]
        )

    interval_count = int(np.ceil(nbasis * min(cycles, 100))) if quadrature == "exact" else 1
    node_count = 12 if quadrature == "exact" else 6
    quadrature_rule = build_gauss_rule(np.linspace(0, 1, interval_count + 1), node_count)
    argument_text = f"nbasis={nbasis}"
    return _compute_derivative_axes(grid, order, evaluate_basis, quadrature_rule, argument_text)
