"""fda.usc's k-fold cross-validation of a classifier's parameters."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._api.option_types import FormulaData
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import encode_class_labels
from fdaknn._rcompat.options import (
    OptionList,
    resolve_r_choice,
    to_keyword_arguments,
    to_snake_case,
)
from fdaknn._rcompat.usc.additive import classif_gkam, classif_gsam
from fdaknn._rcompat.usc.bases import create_named_basis
from fdaknn._rcompat.usc.components import create_pc_basis
from fdaknn._rcompat.usc.depth_classifiers import classif_dd, classif_depth
from fdaknn._rcompat.usc.kernel_classification import classif_kernel, classif_knn, classif_np
from fdaknn._rcompat.usc.linear_formulas import classif_glm
from fdaknn._rcompat.variables import FormulaVariables
from fdaknn._utils.seeds import Seed, make_generator
from fdaknn._utils.validation import check_choice, check_integer, ensure_list
from fdaknn.exceptions import InputError

ClassifierFunction = Callable[..., Result]

# The classifiers that `classif_kfold` accepts, by R name.
_CLASSIFIERS: dict[str, ClassifierFunction] = {
    "classif.glm": classif_glm,
    "classif.gkam": classif_gkam,
    "classif.gsam": classif_gsam,
    "classif.knn": classif_knn,
    "classif.kernel": classif_kernel,
    "classif.np": classif_np,
    "classif.depth": classif_depth,
    "classif.DD": classif_dd,
}
# The keys of `param_kfold` that set the type and size of `basis_x`.
_BASIS_PARAMETERS = ("pc", "bspline", "fourier")


def _parse_parameter_grid(param_kfold: OptionList) -> dict[tuple[str | None, str], list[object]]:
    """Return the candidate values, keyed by (variable name or None, parameter name)."""
    grid: dict[tuple[str | None, str], list[object]] = {}
    for key, entry in (param_kfold or {}).items():
        parameters, variable_name = (
            (entry, key) if isinstance(entry, Mapping) else ({key: entry}, None)
        )
        grid |= {
            (variable_name, to_snake_case(name)): ensure_list(candidates)
            for name, candidates in parameters.items()
        }
    return grid


def _fit_candidate(
    classifier: ClassifierFunction,
    variables: FormulaVariables,
    options: Mapping[str, object],
    candidate: Mapping[tuple[str | None, str], Any],
) -> Result:
    """Fit `classifier` to `variables` with the fixed `options` and the parameters `candidate`.

    Principal component bases are fitted to the same rows.
    """
    options, bases = dict(options), {}
    for (target_name, parameter), value in candidate.items():
        if parameter not in _BASIS_PARAMETERS:
            options[parameter] = value
            continue
        for variable_name, curves in variables.curves.items():
            if target_name in (None, variable_name) and parameter == "pc":
                bases[variable_name] = create_pc_basis(
                    curves.curves, range(1, check_integer("pc", value, 1) + 1)
                )
            elif target_name in (None, variable_name):
                bases[variable_name] = create_named_basis(parameter, curves.rangeval, value)
    if bases:
        options["basis_x"] = bases
    if _accepts_formula(classifier):
        return classifier(variables.formula, variables.data, **options)
    if len(variables.curves) != 1 or variables.linear_names:
        raise InputError("This classifier takes one variable of curves, and nothing else.")
    return classifier(variables.response, next(iter(variables.curves.values())).curves, **options)


def _accepts_formula(classifier: ClassifierFunction) -> bool:
    """Return True if `classifier` takes a formula and data, rather than labels and curves."""
    return "formula" in inspect.signature(classifier).parameters


def classif_kfold(
    formula: str,
    data: FormulaData,
    classif: str | ClassifierFunction = "classif.glm",
    par_classif: OptionList = None,
    kfold: int = 10,
    param_kfold: OptionList = None,
    measure: Literal["accuracy"] = "accuracy",
    cost: ArrayLike | None = None,
    models: bool = False,
    verbose: bool = False,
    rng: Seed = 0,
) -> Result:
    """Select a classifier's parameters by stratified k-fold cross-validation.

    Parameters
    ----------
    formula : str
        The model, such as `"group ~ z + x"`, where `x` names a variable of curves.
    data : DataFrame or mapping
        The variables of `formula`, such as the result of `ldata`.
    classif : str or callable, default="classif.glm"
        A classifier of `fdaknn.usc`, or its R name.
    par_classif : mapping, default=None
        The fixed keyword arguments of the classifier.
    kfold : int, default=10
        The number of folds.
    param_kfold : mapping, default=None
        The candidate values of keyword arguments, such as `{"knn": [3, 7]}`, optionally nested
        under the name of a variable of curves. `"pc"`, `"bspline"` and `"fourier"` are sizes of
        `basis_x`, for example `{"x": {"pc": [2, 4]}}`.
    measure : {"accuracy"}, default="accuracy"
        The performance measure.
    cost : array-like of shape (n_classes,), default=None
        The cost of misclassifying a curve of each class. None means equal costs.
    models : bool, default=False
        Ignored; accepted for compatibility with R.
    verbose : bool, default=False
        Ignored; accepted for compatibility with R.
    rng : int, Generator or None, default=0
        The seed of the assignment to folds.

    Returns
    -------
    Result
        The candidates `params` and their error rates `params_error`; the best candidate
        `param_min`, its error rate `best_error`, its out-of-fold classes `pred_kfold`, and
        `model`, its fit to all rows.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat, sizes = fk.datasets.load_tecator(), {"pc": [1, 4]}
    >>> fk.usc.classif_kfold("fat > 20 ~ absorp", meat, kfold=3, param_kfold=sizes).param_min
    {'pc': 4}
    """
    check_choice("measure", measure, ("accuracy",))
    classifier = (
        classif if callable(classif) else resolve_r_choice("classif", classif, _CLASSIFIERS)
    )
    variables, grid = FormulaVariables(formula, data), _parse_parameter_grid(param_kfold)
    options = to_keyword_arguments(par_classif)
    levels, codes = encode_class_labels(variables.response)
    costs = np.ones(len(levels)) if cost is None else np.ravel(cost).astype(float)
    if costs.shape != levels.shape:
        raise InputError(f"cost must have a number for each of the {len(levels)} classes.")
    # Stratify: sort the rows by class, randomly within a class, and assign folds round-robin.
    order = np.lexsort([make_generator(rng).random(len(codes)), codes])
    fold_ids = np.argsort(order) % check_integer("kfold", kfold, 2, len(codes))
    candidates = [
        dict(zip(grid, combination, strict=True))
        for combination in itertools.product(*grid.values())
    ]
    predictions = np.empty((len(candidates), len(codes)), dtype=levels.dtype)
    for fold in range(kfold):
        training = variables.select_rows(fold_ids != fold)
        test_data = variables.extract_data(fold_ids == fold)
        newdata = (
            test_data if _accepts_formula(classifier) else test_data[next(iter(variables.curves))]
        )
        for index, candidate in enumerate(candidates):
            model = _fit_candidate(classifier, training, options, candidate)
            predictions[index, fold_ids == fold] = model.predict(newdata)
    error_rates = np.average(predictions != levels[codes], axis=1, weights=costs[codes])
    best_index = int(error_rates.argmin())
    params = [{name: value for (_, name), value in candidate.items()} for candidate in candidates]
    if len({name for _, name in grid}) < len(grid):
        params = [
            {f"{variable_name}.{name}": value for (variable_name, name), value in candidate.items()}
            for candidate in candidates
        ]
    all_rows = variables.select_rows(fold_ids >= 0)
    fields = {
        "param.min": params[best_index],
        "params": params,
        "params.error": error_rates,
        "pred.kfold": predictions[best_index],
        "best.error": float(error_rates[best_index]),
        "model": _fit_candidate(classifier, all_rows, options, candidates[best_index]),
    }
    return Result("classif.kfold", fields, ["param.min", "best.error"])
