"""The registry of distance terms, and the expansion of a formula's call into candidate terms."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._curves.transforms import get_default_nknot
from fdaknn._semimetrics import euclidean, index_model, pairwise, point_selection, shape_features
from fdaknn._semimetrics.auto_terms import TermTemplate, list_auto_templates, list_quick_templates
from fdaknn._semimetrics.bases import MAX_BASIS_SIZE
from fdaknn._semimetrics.fitted_metric import Embedding, FittedMetric, FittedParameters
from fdaknn._semimetrics.training_sample import (
    TrainingSample,
    TransformSteps,
    build_transformation,
    divide_channels,
)
from fdaknn._utils.formatting import format_items, format_suggestion
from fdaknn._utils.validation import check_choice, check_integer, ensure_list
from fdaknn.exceptions import FormulaError, InputError

# Maximum number of argument combinations in one call of a term (heuristic).
MAX_TERM_CANDIDATES = 10_000


@dataclass(frozen=True)
class TermDefinition:
    """A term's entry in `DEFINITIONS`. Other modules use these traits, not the term's name.

    Attributes
    ----------
    build_metric
        Returns the metric, given a sample and the arguments by name. If the term has
        `fit_parameters`, it receives the fitted parameters by name instead of the arguments.
    description
        A short description of the distance, for users.
    defaults
        The arguments, in order, with their defaults. A callable default receives the sample and
        the values of the preceding arguments.
    fit_parameters
        The step that is slow, or whose result could differ between machines. It takes a sample
        and the arguments by name, and returns the arrays that a pickle stores.
    list_templates
        For a term that expands to other terms: returns their templates for a sample.
    data
        The kind of input: curves on a grid; any number of scalar columns, each a positional
        argument; or a matrix of distances to the training rows.
    supervised
        Whether it is fitted on the response.
    discards_directions
        Whether it projects the curves on a few directions and ignores all others.
    is_shape_based
        Whether it compares features of the curves instead of their values point by point.
    scale_channels
        The default of the argument of that name, which every term takes.
    verbatim_arguments
        Arguments that are one value even if they are sequences. They print as their source code.
    metric_argument
        The argument that holds a user's function of two curves, to be adapted to arrays.
    positional_arguments
        Leading arguments that are always printed, without their names.
    size_ranges
        For each argument that counts basis functions or components, a function that returns its
        valid range for a sample.
    """

    build_metric: Callable[..., FittedMetric]
    description: str
    defaults: dict[str, Any] = field(default_factory=dict)
    fit_parameters: Callable[..., FittedParameters] | None = None
    list_templates: Callable[[TrainingSample], list[TermTemplate]] | None = None
    data: Literal["curves", "columns", "distances"] = "curves"
    supervised: bool = False
    discards_directions: bool = False
    is_shape_based: bool = False
    scale_channels: bool = True
    verbatim_arguments: tuple[str, ...] = ()
    metric_argument: str | None = None
    positional_arguments: tuple[str, ...] = ()
    size_ranges: Mapping[str, Callable[[TrainingSample], range]] = field(default_factory=dict)


def _choose_default_nknot(sample: TrainingSample, arguments: dict[str, Any]) -> int:
    """Return the default number of interior knots for the grid and `arguments["order"]`."""
    return get_default_nknot(sample.n_points, check_integer("order", arguments["order"], 0, 10))


def _choose_default_nbasis(sample: TrainingSample, _: dict[str, Any]) -> int:
    """Return the largest odd number up to min(21, number of grid points - 1)."""
    # The two ends of the range are one point of a periodic basis.
    return (min(21, sample.n_points - 1) - 1) | 1


def _list_default_q(sample: TrainingSample, _: dict[str, Any]) -> range:
    """Return the default component counts, from 1 to min(10, rank)."""
    return range(1, len(sample.compute_pca_axes(10)) + 1)


def _choose_default_window(sample: TrainingSample, _: dict[str, Any]) -> int:
    """Return a fifth of the number of grid steps: the default maximum shift or DTW window."""
    return (sample.n_points - 1) // 5


def _list_basis_sizes(sample: TrainingSample) -> range:
    """Return the valid numbers of knots or basis functions on the grid."""
    return range(sample.n_points + 1)


def _list_component_counts(sample: TrainingSample) -> range:
    """Return the valid numbers of components, up to the smaller dimension of the data."""
    return range(1, min(sample.curves.flat.shape) + 1)


def _reject_direct_build(sample: TrainingSample) -> FittedMetric:
    """Raise InputError: a term that expands to other terms has no metric."""
    raise InputError("the term expands to several terms, and defines no single distance.")


# The terms by their names in formulas. The first is the default for bare curves, as in `y ~ x`.
DEFINITIONS = {
    "lp": TermDefinition(
        pairwise.build_lp_metric, "Lp distance", {"p": 2, "w": None}, verbatim_arguments=("w",)
    ),
    "deriv": TermDefinition(
        euclidean.build_deriv_metric,
        "L2 between spline derivatives",
        {"order": 1, "nknot": _choose_default_nknot, "quadrature": "exact", "span": None},
        positional_arguments=("order",),
        size_ranges={"nknot": _list_basis_sizes},
    ),
    "fourier": TermDefinition(
        euclidean.build_fourier_metric,
        "L2 between Fourier fits",
        {
            "order": 0,
            "nbasis": _choose_default_nbasis,
            "quadrature": "exact",
            "period": None,
            "span": None,
        },
        positional_arguments=("order",),
        size_ranges={"nbasis": _list_basis_sizes},
    ),
    "pca": TermDefinition(
        euclidean.build_projection_metric,
        "principal scores",
        {"q": _list_default_q, "center": True, "weighted": True},
        fit_parameters=euclidean.fit_pca_axes,
        discards_directions=True,
        size_ranges={"q": _list_component_counts},
    ),
    "pls": TermDefinition(
        euclidean.build_projection_metric,
        "partial least squares",
        {"q": _list_default_q, "scores": False, "relearn": True},
        fit_parameters=euclidean.fit_pls_axes,
        supervised=True,
        discards_directions=True,
        size_ranges={"q": _list_component_counts},
    ),
    "index": TermDefinition(
        index_model.build_fitted_axes_metric,
        "learnt projections",
        {"q": 1},
        fit_parameters=index_model.fit_index_parameters,
        supervised=True,
        discards_directions=True,
        size_ranges={"q": lambda _: range(1, index_model.MAX_INDEX_COUNT + 1)},
    ),
    "points": TermDefinition(
        index_model.build_fitted_axes_metric,
        "values at learnt points",
        {"most": 5},
        fit_parameters=point_selection.fit_points_parameters,
        supervised=True,
        discards_directions=True,
    ),
    "hshift": TermDefinition(
        pairwise.build_hshift_metric,
        "best horizontal shift",
        {"max_shift": _choose_default_window, "convention": "mean"},
    ),
    "dtw": TermDefinition(
        pairwise.build_dtw_metric,
        "dynamic time warping",
        {"window": _choose_default_window, "p": 2, "root": True, "resample": True},
    ),
    "patterns": TermDefinition(
        shape_features.build_patterns_metric,
        "shares of short patterns",
        {"order": 0, "size": 10_000},
        fit_parameters=shape_features.fit_patterns_parameters,
        is_shape_based=True,
    ),
    "segments": TermDefinition(
        shape_features.build_segments_metric,
        "quantiles within segments",
        {"depth": shape_features.DEFAULT_SEGMENT_DEPTH},
        is_shape_based=True,
    ),
    "spectrum": TermDefinition(
        shape_features.build_spectrum_metric, "log periodogram", {"smooth": 2}, is_shape_based=True
    ),
    "shapes": TermDefinition(
        shape_features.build_shapes_metric,
        "patterns and segments",
        {"size": 10_000},
        fit_parameters=shape_features.fit_shapes_parameters,
        is_shape_based=True,
    ),
    "euclid": TermDefinition(
        euclidean.build_euclid_metric, "Euclidean distance", {"scale": True}, data="columns"
    ),
    "metric": TermDefinition(
        pairwise.build_user_metric,
        "user's metric",
        {"f": None},
        scale_channels=False,  # The function may rely on the units, as with degrees of latitude.
        verbatim_arguments=("f",),
        metric_argument="f",
    ),
    "precomputed": TermDefinition(
        pairwise.build_precomputed_metric, "user's distances", data="distances"
    ),
    "auto": TermDefinition(
        _reject_direct_build, "automatic choice", list_templates=list_auto_templates
    ),
}


@dataclass(frozen=True, eq=False)
class Term:
    """A distance term with one value for each argument.

    Attributes
    ----------
    name
        The key of its definition in `DEFINITIONS`.
    source
        The source code of its data.
    arguments
        The value of each argument of the definition.
    argument_texts
        The source code of its verbatim arguments.
    scale_channels
        Whether channels are standardised; None for the definition's default.
    weight
        Its relative weight in the squared distance of several terms: `share=` in a formula.
    transform_steps
        The transformations applied to the curves first.
    """

    name: str
    source: str
    arguments: dict[str, Any]
    argument_texts: dict[str, str] = field(default_factory=dict)
    scale_channels: bool | None = None
    weight: float = 1.0
    transform_steps: TransformSteps = ()

    @property
    def definition(self) -> TermDefinition:
        """The term's entry in `DEFINITIONS`."""
        return DEFINITIONS[self.name]

    @property
    def is_refitted_per_fold(self) -> bool:
        """Whether cross-validation refits the term without the responses of each test fold."""
        return self.definition.supervised and bool(self.arguments.get("relearn", True))

    @property
    def compares_raw_values(self) -> bool:
        """Whether the term has no transformation, derivative or shape features; it may smooth."""
        return not (
            self.transform_steps or self.definition.is_shape_based or self.arguments.get("order")
        )

    def to_l2_term(self) -> Term:
        """Return the L2 term on the same curves; the term itself if it is L2 or not on curves."""
        arguments = DEFINITIONS["lp"].defaults
        # The weights `w` may be an array, which cannot be compared with `==`.
        is_unweighted_lp = self.name == "lp" and self.arguments.get("w") is None
        is_l2 = is_unweighted_lp and self.arguments == arguments and not self.transform_steps
        if self.definition.data != "curves" or is_l2:
            return self
        scale_channels = (
            None if _resolve_scale_channels(self.definition, self.scale_channels) else False
        )
        return Term("lp", self.source, dict(arguments), {}, scale_channels, self.weight)

    def fit(
        self, sample: TrainingSample, fitted_parameters: FittedParameters | None = None
    ) -> FittedMetric:
        """Return the term's metric on `sample`, reusing `fitted_parameters` if they are given.

        The metric's fitted parameters include the channel scales, if any, under "channels".
        """
        if self.transform_steps:
            transform = build_transformation(self.transform_steps, sample.curves)
            transformed_sample = sample.replace_curves(transform(sample.curves))
            inner_term = replace(self, transform_steps=())
            inner_metric = inner_term.fit(transformed_sample, fitted_parameters)
            return replace(
                inner_metric,
                embed_curves=lambda curves: inner_metric.embed_curves(transform(curves)),
            )
        definition = self.definition
        fitted_parameters = fitted_parameters or {}
        channel_scales = fitted_parameters.get("channels")
        term_parameters = {
            key: array for key, array in fitted_parameters.items() if key != "channels"
        }
        if channel_scales is None and _resolve_scale_channels(definition, self.scale_channels):
            channel_scales = sample.channel_scales
        unscaled_curves, sample = sample.curves, sample.rescale_channels(channel_scales)
        with add_term_context(self.to_formula()):
            if definition.fit_parameters is None:
                metric = definition.build_metric(sample, **self.arguments)
            else:
                if not term_parameters:
                    term_parameters = definition.fit_parameters(sample, **self.arguments)
                metric = definition.build_metric(sample, **term_parameters)
        if channel_scales is None:
            return replace(metric, fitted_parameters=term_parameters)

        def embed_curves(curves: Curves) -> Embedding:
            # Pass the same object for the training curves: a metric may cache by identity.
            if curves is unscaled_curves:
                return metric.embed_curves(sample.curves)
            return metric.embed_curves(divide_channels(curves, channel_scales))

        return replace(
            metric,
            embed_curves=embed_curves,
            fitted_parameters=term_parameters | {"channels": channel_scales},
        )

    def to_formula(self, term_weight: float | None = None) -> str:
        """Return the term as written in a formula, with `share=term_weight` unless that is None."""
        parts = [self.source]
        for step, *arguments in self.transform_steps:
            parts = [f"{step}({', '.join([*parts, *map(str, arguments)])})"]
        for name, value in self.arguments.items():
            if name in self.argument_texts:
                parts.append(f"{name}={self.argument_texts[name]}")
            elif name in self.definition.positional_arguments:
                parts.append(repr(value))
            elif value is not None and value != self.definition.defaults[name]:
                parts.append(f"{name}={value!r}")
        for name, value in {"scale_channels": self.scale_channels, "share": term_weight}.items():
            if value is not None:
                parts.append(f"{name}={value!r}")
        return f"{self.name}({', '.join(parts)})"


def build_euclid_term(source: str, term_weight: float) -> Term:
    """Return the term for the Euclidean distance between the standardised columns `source`."""
    return Term("euclid", source, {"scale": True}, weight=term_weight)


def _resolve_scale_channels(definition: TermDefinition, requested: bool | None) -> bool:
    """Return `requested`, or the default of `definition` if it is None."""
    return definition.scale_channels if requested is None else requested


@contextmanager
def add_term_context(term_text: str) -> Iterator[None]:
    """Re-raise an InputError from the block as a FormulaError that names `term_text`."""
    try:
        yield
    except InputError as error:
        raise FormulaError(f"In {term_text}: {error}") from error.__cause__


def bind_term_arguments(
    name: str, positional: list[Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    """Return the `positional` and `keywords` arguments of a call of the term `name`, by name.

    Raise InputError if an argument is surplus, repeated or unknown.
    """
    parameter_names = list(DEFINITIONS[name].defaults)
    usage = f"{name} takes {format_items([*parameter_names, 'share'], 9)} after its data."
    if len(positional) > len(parameter_names):
        raise InputError(f"too many arguments; {usage}")
    bound = dict(zip(parameter_names, positional, strict=False))
    for argument in keywords:
        if argument in bound:
            raise InputError(f"{argument} is given twice.")
        if argument not in parameter_names and argument not in ("share", "scale_channels"):
            suggestion = format_suggestion(argument, parameter_names)
            raise InputError(f"unknown argument {argument!r}; {usage}{suggestion}")
    return bound | keywords


def build_candidate_terms(
    name: str,
    source: str,
    requested: dict[str, Any],
    argument_texts: dict[str, str],
    sample: TrainingSample,
) -> list[Term]:
    """Return one term for each combination of the values in `requested`, with defaults filled in.

    `source` and `argument_texts` are the source code of the data and the arguments. Raise
    InputError if a list or size is invalid, or there are over `MAX_TERM_CANDIDATES` combinations.
    """
    definition, scale_channels = DEFINITIONS[name], requested.get("scale_channels")
    if scale_channels is not None:
        check_choice("scale_channels", scale_channels, (True, False))
    if scale_channels == definition.scale_channels or sample.curves.values.shape[2] == 1:
        scale_channels = None  # The argument has no effect, so it is not printed.
    scaled_sample = sample.rescale_channels(
        sample.channel_scales if _resolve_scale_channels(definition, scale_channels) else None
    )
    if definition.list_templates is not None:
        return _instantiate_templates(
            definition.list_templates(scaled_sample), source, scale_channels, sample
        )
    combinations: list[dict[str, Any]] = [{}]
    for argument, default in definition.defaults.items():
        extended = []
        for combination in combinations:
            value = requested.get(argument)
            if value is None:
                value = default(scaled_sample, combination) if callable(default) else default
            is_verbatim = argument in definition.verbatim_arguments
            values = [value] if is_verbatim else _list_argument_values(argument, value)
            if argument in definition.size_ranges:
                allowed = definition.size_ranges[argument](scaled_sample)
                values = [_check_size_argument(argument, size, allowed) for size in values]
            extended += [{**combination, argument: candidate} for candidate in values]
            if len(extended) > MAX_TERM_CANDIDATES:
                raise InputError(
                    f"the argument lists give more than {MAX_TERM_CANDIDATES:,} candidates."
                )
        combinations = extended
    verbatim_texts = {
        key: text for key, text in argument_texts.items() if key in definition.verbatim_arguments
    }
    return [
        Term(name, source, arguments, verbatim_texts, scale_channels) for arguments in combinations
    ]


def _instantiate_templates(
    templates: list[TermTemplate], source: str, scale_channels: bool | None, sample: TrainingSample
) -> list[Term]:
    """Return the terms that `templates` specify for the data `source`."""
    return [
        replace(term, transform_steps=steps)
        for name, arguments, steps in templates
        for term in build_candidate_terms(
            name, source, arguments | {"scale_channels": scale_channels}, {}, sample
        )
    ]


def build_quick_terms(reference_term: Term, sample: TrainingSample) -> list[Term]:
    """Return a small subset of the terms of `auto`, on the same curves as `reference_term`."""
    return _instantiate_templates(
        list_quick_templates(sample), reference_term.source, reference_term.scale_channels, sample
    )


def _check_size_argument(argument: str, value: object, allowed: range) -> int:
    """Return `value` as an int; raise InputError if outside `allowed` or over `MAX_BASIS_SIZE`."""
    if allowed[-1] > MAX_BASIS_SIZE:
        return check_integer(argument, value, allowed[0], MAX_BASIS_SIZE, ", the limit")
    return check_integer(argument, value, allowed[0], allowed[-1], " for these curves")


def _list_argument_values(argument: str, value: Any) -> list[Any]:
    """Return the distinct candidates in `value`, a scalar or a flat sequence, as Python scalars.

    Raise InputError, naming `argument`, if there are none or one is not a number, string or None.
    """
    values = [
        element.item() if isinstance(element, np.generic) else element
        for element in ensure_list(value, argument, MAX_TERM_CANDIDATES)
    ]
    if not values or not all(isinstance(element, int | float | str | None) for element in values):
        raise InputError(f"{argument} must be a value or a flat list of values; got {value!r}.")
    return list(dict.fromkeys(values))
