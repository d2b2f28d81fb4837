"""Validation of the interval arguments of `predict`."""

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._inference.requests import Coverage, IntervalRequest
from fdaknn._training.responses import Response
from fdaknn._utils.seeds import Seed, make_generator
from fdaknn._utils.validation import (
    MAX_OPTION_LENGTH,
    check_choice,
    check_integer,
    check_positive,
    ensure_list,
    is_number,
)
from fdaknn.exceptions import InputError

# The methods of each kind of interval; the first is the default.
_INTERVAL_METHODS = {
    "confidence": ("bootstrap", "normal", "pilot", "concentration"),
    "prediction": ("conformal",),
}


def check_level(level: float, argument: str = "level") -> float:
    """Return `level` as a float; raise InputError naming `argument` unless 0 < `level` < 1."""
    if not (is_number(level) and 0 < level < 1):
        raise InputError(f"{argument} must lie strictly between 0 and 1, as in 0.95; got {level}.")
    return float(level)


def build_interval_request(
    response: Response,
    interval: str | None,
    level: float,
    method: str | None,
    simultaneous: bool | str,
    n_boot: int,
    rng: Seed,
    sigma: float | None = None,
    bounds: ArrayLike | None = None,
    lipschitz: float | None = None,
) -> IntervalRequest:
    """Validate the interval arguments of `predict`, and return them as a request.

    Raise InputError if `method`, `simultaneous`, `sigma`, `bounds` or `lipschitz` is set but would
    be ignored. If `interval` is None, the request is for a prediction interval.
    """
    check_choice("interval", interval, (*_INTERVAL_METHODS, None))
    dependent_options: dict[str, object] = {
        "sigma": sigma,
        "bounds": bounds,
        "lipschitz": lipschitz,
    }
    if interval is None:
        dependent_options = {
            "method": method,
            **dependent_options,
            "simultaneous": simultaneous or None,
        }
        for name in (name for name, value in dependent_options.items() if value is not None):
            raise InputError(f"{name} needs interval='confidence' or interval='prediction'.")
        interval = "prediction"
    method = _INTERVAL_METHODS[interval][0] if method is None else method
    check_choice(f"For interval={interval!r}, method", method, _INTERVAL_METHODS[interval])
    check_choice("simultaneous", simultaneous, (False, True, "curve", "rows", "all"))
    if simultaneous and not isinstance(simultaneous, str):
        simultaneous = "curve" if response.kind == "curve" else "rows"
    if simultaneous == "curve" and response.kind == "number":
        raise InputError(
            "simultaneous='curve' needs a curve response; 'rows' covers all of newdata."
        )
    coverage = Coverage(check_level(level), bool(simultaneous), simultaneous == "rows")
    n_boot, generator = check_integer("n_boot", n_boot, 1, MAX_OPTION_LENGTH), make_generator(rng)
    if method != "concentration":
        dependent_options["simultaneous='all'"] = simultaneous == "all" or None
        for name in (name for name, value in dependent_options.items() if value is not None):
            raise InputError(f"{name} needs interval='confidence' with method='concentration'.")
        return IntervalRequest(method, coverage, n_boot, generator)
    if lipschitz is None or (sigma is None) == (bounds is None):
        raise InputError(
            "method='concentration' needs lipschitz= (0 bounds the noise alone), and either "
            "sigma= or bounds=(low, high)."
        )
    if bounds is None:
        sigma = check_positive("sigma", sigma, allow_zero=True)
    else:
        sigma = _compute_half_range(bounds, response)
    lipschitz = check_positive("lipschitz", lipschitz, allow_zero=True)
    return IntervalRequest(
        method, coverage, n_boot, generator, simultaneous == "all", sigma, lipschitz
    )


def _compute_half_range(bounds: ArrayLike, response: Response) -> float:
    """Return half the width of `bounds`; raise InputError unless they contain every response."""
    limits, observed = ensure_list(bounds), response.observed
    if len(limits) != 2 or not all(map(is_number, limits)) or not np.isfinite(limits).all():
        raise InputError(f"bounds must be two finite numbers, (low, high); got {bounds!r}.")
    if limits[0] > observed.min() or limits[1] < observed.max():
        raise InputError(
            f"bounds={tuple(limits)} must hold every response, but those run from "
            f"{observed.min():g} to {observed.max():g}."
        )
    return float(limits[1] - limits[0]) / 2
