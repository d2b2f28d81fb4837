"""False positive and detection rates of `fk.outliers`.

    python benchmarks/outliers.py [DIRECTORY]

The subdirectories of DIRECTORY hold CSV files with the columns `y`, optionally `train`, and then
the curve.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fdaknn as fk

GRID = np.linspace(0, 1, 50)
# Cholesky factor of an exponential covariance with range 0.3.
COVARIANCE_FACTOR = np.linalg.cholesky(np.exp(-np.abs(GRID[:, None] - GRID) / 0.3))
TERMS = ("x", "x + deriv(x, 1)")
RNG = np.random.default_rng(1)


def simulate_gaussian(n):
    """Return `n` paths of a Gaussian process on `GRID`."""
    return RNG.normal(size=(n, len(GRID))) @ COVARIANCE_FACTOR.T


def simulate_heavy_tailed(n):
    """Return `n` paths of a t process with 5 degrees of freedom."""
    return simulate_gaussian(n) / np.sqrt(RNG.chisquare(5, (n, 1)) / 5)


def simulate_skewed(n):
    """Return `n` noisy sine curves with log-normal amplitudes."""
    noise = RNG.normal(0, 0.1, (n, len(GRID)))
    return RNG.lognormal(0, 0.5, (n, 1)) * (np.sin(2 * np.pi * GRID) + 2) + noise


def compute_flagged_percent(samples, rows=slice(None)):
    """Return, for each of `TERMS`, the percentage of `rows` flagged as outliers over `samples`."""
    flags = [[fk.outliers(term, {"x": x}).outlier[rows] for x in samples] for term in TERMS]
    return [100 * pd.concat(term_flags).mean() for term_flags in flags]


def main():
    """Print the percentages flagged in clean, contaminated and real samples."""
    table = {}
    simulators = {
        "gaussian": simulate_gaussian,
        "heavy_tailed": simulate_heavy_tailed,
        "skewed": simulate_skewed,
    }
    for name, simulate in simulators.items():
        for n in (50, 200, 1000):
            samples = [simulate(n) for _ in range(20_000 // n)]
            table[f"clean, {name}, n = {n}"] = compute_flagged_percent(samples)
    for name, contamination in {"raised": 4, "wavy": 1.5 * np.sin(12 * np.pi * GRID)}.items():
        for count in (1, 5, 10):
            samples = [simulate_gaussian(200) for _ in range(50)]
            for x in samples:
                x[:count] = 0.3 * x[:count] + contamination
            table[f"{count} {name} in 200"] = compute_flagged_percent(samples, slice(count))
    for directory in sys.argv[1:]:
        frames = [pd.read_csv(path) for path in sorted(Path(directory).glob("*/*.csv*"))]
        real_samples = [
            frame.drop(columns=["y", "train"], errors="ignore").to_numpy() for frame in frames
        ]
        table[f"{len(real_samples)} real sets"] = compute_flagged_percent(real_samples)
    print(pd.DataFrame(table, TERMS).T.round(1))


if __name__ == "__main__":
    main()
