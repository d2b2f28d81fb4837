"""`auto` on two variables of curves, whose candidates are searched by coordinate descent."""

import numpy as np

import fdaknn as fk


def test_classifier_with_two_auto_terms_finds_the_informative_curves():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    noise, signal = rng.standard_normal((2, 60, 30)).cumsum(axis=2)
    signal += 30 * labels[:, None] * np.sin(np.linspace(0, 6, 30))
    data = {"label": labels[:40], "noise": noise[:40], "signal": signal[:40]}
    fit = fk.classif_knn("label ~ auto(noise) + auto(signal)", data)
    actual = fit.predict({"noise": noise[40:], "signal": signal[40:]})
    np.testing.assert_array_equal(actual, labels[40:])
