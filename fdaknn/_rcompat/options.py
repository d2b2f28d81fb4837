"""Translation of R's names for kernels, smoothers, criteria and families, and of option lists."""

import keyword
import warnings
from collections.abc import Callable, Mapping

import numpy as np
from statsmodels.genmod import families

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items, format_suggestion
from fdaknn._weights.kernels import resolve_kernel
from fdaknn.exceptions import InputError, emit_warning

# R's name of a kernel, or a function on [0, 1].
type KernelLike = str | Callable[[FloatArray], FloatArray]
# One of R's option lists, such as `par.CV`.
type OptionList = Mapping[str, object] | None
# R's name of a GLM family, or a statsmodels family.
type FamilyLike = str | families.Family

# The native kernel for each of npfda's kernel names.
NPFDA_KERNELS = {"quadratic": "epanechnikov", "triangle": "triangular", "indicator": "uniform"}
# The native kernel for each suffix of fda.usc's kernel names.
_USC_KERNEL_SUFFIXES = {
    "norm": "gaussian", "epa": "epanechnikov", "tri": "triweight", "quar": "quartic",
    "cos": "cosine", "unif": "uniform",
}  # fmt: skip
# The native kernel for each of fda.usc's kernel names. Distances are non-negative, so symmetric
# (`Ker`) and one-sided (`AKer`) kernels give the same weights.
USC_KERNELS = {
    f"{prefix}.{suffix}": name
    for prefix in ("AKer", "Ker")
    for suffix, name in _USC_KERNEL_SUFFIXES.items()
}
# The native `cv` option for each value of fda.usc's `type.CV`.
CRITERIA = {"GCV.S": "gcv", "CV.S": "loo"}
# The statsmodels class for each of R's family names.
_FAMILIES = {
    "gaussian": families.Gaussian, "binomial": families.Binomial, "poisson": families.Poisson,
    "Gamma": families.Gamma, "inverse.gaussian": families.InverseGaussian,
}  # fmt: skip
# The suffix of the native function's name for each value of fda.usc's `type.S`.
SMOOTHERS = {"S.NW": "np", "S.KNN": "knn"}


def to_snake_case(name: str) -> str:
    """Return R's `name` in lower snake case, with a trailing underscore if it is a keyword."""
    converted = name.lower().replace(".", "_")
    return converted + "_" * keyword.iskeyword(converted)


def resolve_r_choice[T](argument_name: str, value: object, choices: Mapping[str, T]) -> T:
    """Return the entry of `choices` for `value`, in R's spelling or snake case; else InputError."""
    entries = {to_snake_case(name): entry for name, entry in choices.items()}
    if isinstance(value, str) and to_snake_case(value) in entries:
        return entries[to_snake_case(value)]
    hint = format_suggestion(value, choices) if isinstance(value, str) else ""
    raise InputError(
        f"{argument_name} must be one of {format_items(choices, 12)}; got {value!r}.{hint}"
    )


def resolve_r_kernel(
    argument_name: str, value: KernelLike, kernel_names: Mapping[str, str]
) -> KernelLike:
    """Return the native name for R's kernel name `value`, or `value` itself if it is a function.

    A function that is positive beyond 1 gets a warning, because it is truncated to [0, 1].
    """
    if not callable(value):
        return resolve_r_choice(argument_name, value, kernel_names)
    profile = resolve_kernel(value).function
    try:
        with np.errstate(all="ignore"):
            exceeds_support = bool(profile(np.array([1.01, 1.1])).any())
    except InputError:
        exceeds_support = False  # Negative or undefined beyond 1, so it is meant for [0, 1].
    if exceeds_support:
        emit_warning(
            f"The function in {argument_name} is positive beyond 1, but is used on [0, 1] only."
        )
    return value


def resolve_r_smoother(type_s: str) -> str:
    """Return the suffix of the native function's name for the smoother `type_s`: `np` or `knn`."""
    if isinstance(type_s, str) and to_snake_case(type_s) == "s_llr":
        raise InputError(
            "type_s='S.LLR' has no counterpart here. For a local linear fit on curves, use "
            "fdaknn.fregre_np or fdaknn.fregre_knn with degree=1."
        )
    return resolve_r_choice("type_s", type_s, SMOOTHERS)


def resolve_r_family(family: FamilyLike) -> families.Family:
    """Return the statsmodels family for `family`; one of R's names gets R's default link."""
    if isinstance(family, families.Family):
        return family
    # statsmodels warns that Gamma's default link does not respect the family's domain.
    with warnings.catch_warnings(action="ignore"):
        return resolve_r_choice("family", family, _FAMILIES)()


def warn_unused_options(argument_name: str, options: OptionList, **defaults: object) -> None:
    """Warn that the entries of `options` that differ from `defaults` are not used.

    `draw` and `verbose` are ignored silently. Raise InputError unless `options` is a mapping or
    None.
    """
    if not isinstance(options, Mapping | None):
        raise InputError(f"{argument_name} must be a mapping, as R's list; got {options!r}.")
    unused = [
        name
        for name, value in (options or {}).items()
        if name not in ("draw", "verbose") and np.any(np.array(value) != defaults.get(name))
    ]
    if unused:
        emit_warning(f"Not used: {format_items(unused)} in {argument_name}.")


def check_par_cv(par_cv: OptionList) -> None:
    """Warn if R's `par.CV` trims the criterion or changes its form, which is not supported."""
    warn_unused_options("par_cv", par_cv, trim=0, criteria="GCV")


def to_keyword_arguments(options: OptionList) -> dict[str, object]:
    """Return R's option list `options` as a dict with snake-case keys; None gives an empty dict."""
    return {to_snake_case(name): value for name, value in (options or {}).items()}
