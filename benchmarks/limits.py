"""Process time of refusals, of `auto` with `local=True`, and of intervals after unpickling.

    python benchmarks/limits.py

The exit status is 1 if a measure exceeds its aim.
"""

import itertools
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from tables import format_markdown_table

import fdaknn as fk


def measure_process_seconds(workload: Callable[[], object]) -> float:
    """Return the process time of one run of `workload`."""
    start = time.process_time()
    workload()
    return time.process_time() - start


def expect_refusal(workload: Callable[[], object]) -> None:
    """Run `workload`, and raise AssertionError unless it raises FdaknnError."""
    try:
        workload()
    except fk.FdaknnError:
        return
    raise AssertionError("The oversized input was accepted.")


def main() -> None:
    """Print each measure beside its aim."""
    warnings.simplefilter("ignore", fk.FdaknnWarning)
    rng = np.random.default_rng(1)
    curves, names = rng.normal(size=(30, 24)).cumsum(axis=1), [f"z{i}" for i in range(13)]
    data = {name: rng.normal(size=30) for name in names}
    data |= {"x": curves, "y": np.cos(curves[:, 5]) + curves[:, 15] + rng.normal(size=30)}
    fit = partial(fk.fregre_knn, data=data, n_jobs=1)
    # These fits import and compile what the measured ones need.
    fit("y ~ x + z0")
    fit("y ~ x", local=True, degree="cv")
    fit("y ~ auto(x)").predict(data, interval="prediction")

    refusals = {
        "12 crossed variables": partial(fit, f"y ~ x + {'*'.join(names[:12])}"),
        "4,095 terms on 30 rows": partial(fit, f"y ~ x + ({'+'.join(names)})^6"),
        "`df=10^8`": partial(fit, "y ~ x + bs(z0, df=10^8)"),
        "an infinite iterator as `k`": partial(fit, "y ~ x", k=itertools.count(1)),
    }
    rows = [
        (f"seconds to refuse {name}", measure_process_seconds(partial(expect_refusal, call)), 1)
        for name, call in refusals.items()
    ]
    default_seconds, local_seconds = (
        measure_process_seconds(partial(fit, "y ~ auto(x)", local=local)) for local in (False, True)
    )
    rows.append(("`auto` with `local=True`, over without", local_seconds / default_seconds, 5))
    model, interval_seconds = fit("y ~ auto(x)"), []
    for _ in range(2):
        predict = partial(model.predict, data, interval="prediction")
        interval_seconds.append(measure_process_seconds(predict))
        model = pickle.loads(pickle.dumps(model))
    ratio = interval_seconds[1] / interval_seconds[0]
    rows.append(("`auto`'s first intervals after unpickling, over before", ratio, 0.25))
    table = pd.DataFrame(rows, columns=["measure", "value", "aim"])
    print(format_markdown_table(table, {"value": "{:.2g}", "aim": "{:g}"}))
    sys.exit(int((table["value"] > table["aim"]).any()))


if __name__ == "__main__":
    main()
