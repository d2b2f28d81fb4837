"""The families and links of statsmodels, identified by text that a pickle can store."""

import re
from typing import Any

import numpy as np
from scipy.special import log_softmax

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError

# The binomial family under which each of several classes is set against the rest, as in fda.usc.
ONE_VS_REST = "binomial_one_vs_rest"
# Each family's class in statsmodels, and the name of its extra parameter, if it has one.
_FAMILIES = {
    "gaussian": ("Gaussian", ""),
    "binomial": ("Binomial", ""),
    ONE_VS_REST: ("Binomial", ""),
    "poisson": ("Poisson", ""),
    "gamma": ("Gamma", ""),
    "inverse_gaussian": ("InverseGaussian", ""),
    "negative_binomial": ("NegativeBinomial", "alpha"),
    "tweedie": ("Tweedie", "var_power"),
}
# R's default links of the families whose default here is the log. Under an inverse link, a
# prediction is unbounded or negative just outside the training data.
_R_DEFAULT_LINKS = {"gamma": "inverse", "inverse_gaussian": "inverse_squared"}
# Each link's class in statsmodels.
_LINKS = {
    "identity": "Identity", "log": "Log", "logit": "Logit", "probit": "Probit",
    "cloglog": "CLogLog", "loglog": "LogLog", "cauchit": "Cauchy", "sqrt": "Sqrt",
    "inverse": "InversePower", "inverse_squared": "InverseSquared",
}  # fmt: skip
# The relative margin between a mean and a value at which its variance vanishes. A heuristic.
_MEAN_MARGIN = 1e-10
# An inverse link has a pole, so its means are capped at this multiple of the largest absolute
# response. A heuristic.
_MAX_INVERSE_MEAN_RATIO = 10.0


def _get_link_name(link: object) -> str:
    """Return the name in `_LINKS` of a statsmodels `link`. Raise InputError if it has none."""
    names = {class_name: name for name, class_name in _LINKS.items()}
    matches = [
        names[link_class.__name__]
        for link_class in type(link).__mro__
        if link_class.__name__ in names
    ]
    if not matches or (matches[0] == "logit" and hasattr(link, "dbn")):
        raise InputError(f"The link {type(link).__name__} is not one of {format_items(names, 10)}.")
    return matches[0]


def format_family(family: object) -> str:
    """Validate `family`, and return it as text like "gamma(log)" or "tweedie(log, 1.5)"."""
    if isinstance(family, str):
        _parse_family(family)
        return family
    instance: Any = family() if isinstance(family, type) else family
    for name, (class_name, parameter) in _FAMILIES.items():
        if type(instance).__name__ == class_name:
            arguments = [repr(float(getattr(instance, parameter)))] if parameter else []
            return f"{name}({', '.join([_get_link_name(instance.link), *arguments])})"
    raise InputError(f"family must be a name or one of statsmodels' families; got {family!r}.")


def to_r_family(family: object, is_one_vs_rest: bool) -> str:
    """Return `family` as text with R's default link, and if `is_one_vs_rest` fda.usc's classes."""
    text = format_family(family).lower().replace(" ", "")
    if (name := text.replace(".", "_").removesuffix("()")) in _R_DEFAULT_LINKS:
        return f"{name}({_R_DEFAULT_LINKS[name]})"
    return text.replace("binomial", ONE_VS_REST) if is_one_vs_rest else text


def _parse_family(text: str) -> tuple[str, Any]:
    """Return the name and the statsmodels family that `text` specifies, or raise InputError."""
    from statsmodels.genmod import families  # Slow to import, and most fits have no use for it.

    normalized = text.lower().replace(" ", "").replace(".", "_", "(" not in text)
    match = re.fullmatch(r"(\w+)(?:\((\w+)?(?:,(\d+\.?\d*(?:e[-+]?\d+)?))?\))?", normalized)
    name, link, number = match.groups() if match else (text, None, None)
    if name != ONE_VS_REST:
        check_choice("family", name, [name for name in _FAMILIES if name != ONE_VS_REST])
    class_name, parameter = _FAMILIES[name]
    if bool(parameter) != bool(number):
        example = f"{name}(log{', 1.5' * bool(parameter)})"
        raise InputError(f"family={text!r} takes {parameter or 'no number'}, as in {example!r}.")
    family = getattr(families, class_name)(**({parameter: float(number)} if number else {}))
    if link := link or "log" * (name in _R_DEFAULT_LINKS):
        link_classes = tuple(family.links)
        links = {
            link_name: getattr(families.links, link_class)()
            for link_name, link_class in _LINKS.items()
        }
        valid_links = [
            link_name for link_name in links if isinstance(links[link_name], link_classes)
        ]
        check_choice(f"The link of {name}", link, valid_links)
        family.link = links[link]
    return ("binomial" if name == ONE_VS_REST else name), family


class GlmFamily:
    """The family and link that `text` specifies, for one response column `y` with case `weights`.

    Attributes
    ----------
    is_gaussian_identity
        Whether the model is Gaussian with the identity link, so that one step of scoring is exact.
    is_binary
        Whether the family is binomial and `y` has only 0 and 1.
    support
        The lower and upper limits of the response.
    null_eta, information
        The linear predictor of the intercept-only model, and one row's Fisher information about it.
    """

    def __init__(self, text: str, y: FloatArray, weights: FloatArray) -> None:
        self.name, self._family = _parse_family(text)
        self.link = _get_link_name(self._family.link)
        self.is_gaussian_identity = (self.name, self.link) == ("gaussian", "identity")
        # Only a binary response has a fixed dispersion; counts are usually overdispersed.
        self.is_binary = self.name == "binomial" and bool(np.isin(y, (0, 1)).all())
        self.support = (
            -np.inf if self.name == "gaussian" else 0.0,
            1.0 if self.name == "binomial" else np.inf,
        )
        mean_range = np.array(self.support)
        max_magnitude = float(np.abs(y).max()) or 1.0
        if self.name == "binomial":
            mean_range = np.array([_MEAN_MARGIN, 1 - _MEAN_MARGIN])
        elif not self.is_gaussian_identity:
            is_inverse = self.link.startswith("inverse")
            max_ratio = _MAX_INVERSE_MEAN_RATIO if is_inverse else 1 / _MEAN_MARGIN
            mean_range = max_magnitude * np.array([_MEAN_MARGIN, max_ratio])
        self._mean_range = mean_range
        self._eta_range = np.sort(self._family.link(mean_range))
        # Under another link a Gaussian response may be negative, but its mean may not.
        positive_y = y if self.is_gaussian_identity else np.maximum(y, 0)
        mean = np.clip([np.average(positive_y, weights=weights)], *mean_range)
        self.null_eta = float(self._family.link(mean)[0])
        self.information = float(self._family.weights(mean)[0])

    def check_response(self, y: FloatArray, name: str) -> None:
        """Raise InputError if the response `y`, called `name`, lies outside `support`."""
        excludes_zero = self.name in ("gamma", "inverse_gaussian")
        is_invalid = (y > self.support[1]) | (y <= 0 if excludes_zero else y < self.support[0])
        if is_invalid.any():
            requirement = "positive values" if excludes_zero else "values that are not negative"
            if self.name == "binomial":
                requirement = (
                    "values from 0 to 1 (for counts, give proportions, with the trials as weights=)"
                )
            family = f"{self.name}({self.link})"
            raise InputError(
                f"family={family!r} needs {requirement}, but {name!r} has {y[is_invalid][0]:g}."
            )

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        """Return the mean at the linear predictor `eta`, clipped to the family's range."""
        return np.asarray(self._family.link.inverse(np.clip(eta, *self._eta_range)))

    def compute_eta(self, means: FloatArray) -> FloatArray:
        """Return the linear predictor at `means`, clipped to the family's range."""
        return np.asarray(self._family.link(np.clip(means, *self._mean_range)))

    def compute_variances(self, means: FloatArray) -> FloatArray:
        """Return the variance of a response with each of `means`, at a dispersion of 1."""
        return np.asarray(self._family.variance(means.ravel())).reshape(means.shape)

    def compute_deviances(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the unit deviance of each response in `y` at the linear predictor `eta`."""
        return np.asarray(self._family.resid_dev(y, self.compute_mean(eta)) ** 2)

    def compute_working_values(
        self, y: FloatArray, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the working residuals and working weights of a Fisher scoring step at `eta`."""
        mean = self.compute_mean(eta)
        return (y - mean) * self._family.link.deriv(mean), self._family.weights(mean)


class MultinomialFamily(GlmFamily):
    """The multinomial logit, whose response and linear predictor have a column for each class."""

    def __init__(self, class_count: int) -> None:
        super().__init__("binomial", np.eye(class_count)[0], np.ones(class_count))
        self.name = "multinomial"

    def compute_deviances(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return np.asarray(-2 * np.sum(y * log_softmax(eta, axis=1), axis=1))
