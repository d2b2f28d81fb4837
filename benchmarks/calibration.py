"""The calibration study: every stated level and held-out score of every model, on real curves.

    python tasks.py bench calibration [DIRECTORY] [--measures NAME ...] [--scale FACTOR]

DIRECTORY holds gzipped tables with a response `y` and then one curve per row. Those with at least
160 rows are used, as is Tecator. The exit status is 1 if a mean misses its target.
"""

import argparse
import math
import sys
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from calibration_measures import MEASURES, MODELS, TARGETS, Case
from calibration_samples import CONDITIONS, RESPONSES, CurveSet, load_curve_sets
from joblib import Parallel, delayed
from tables import format_markdown_table

import fdaknn as fk

# What identifies a repeat. A table of results has these columns, then `output` and `value`.
KEYS = ["measure", "model", "response", "condition", "curves", "seed"]
# A mean misses its target if it lies outside by more than this many standard errors.
MAX_STANDARD_ERRORS = 2.5


def list_tasks(measures: list[str], curve_names: list[str], scale: float) -> Iterator[tuple]:
    """Yield the `KEYS` of each repeat, with `scale` times the default numbers of repeats."""
    for cell_index, cell in enumerate(product(MEASURES, MODELS, RESPONSES, CONDITIONS)):
        measure, model, response, condition = cell
        if measure in measures and MODELS[model].supports(response, condition):
            for repeat in range(math.ceil(scale * MEASURES[measure][1] / MODELS[model].cost)):
                curve_name = curve_names[(cell_index + repeat) % len(curve_names)]
                yield *cell, curve_name, 10_000 * cell_index + repeat


def run_task(task: tuple, curve_set: CurveSet) -> list[tuple]:
    """Return a row of results for each value that the repeat `task` measures."""
    measure, model, response, condition, _, seed = task
    with warnings.catch_warnings(action="ignore", category=fk.FdaknnWarning):
        values = MEASURES[measure][0](Case(MODELS[model], response, condition, curve_set, seed))
    return [(*task, *item) for item in values.items()]


def run_study(tasks: list[tuple], curve_sets: dict[str, CurveSet], n_jobs: int) -> pd.DataFrame:
    """Return the results of `tasks`."""
    by_task = Parallel(n_jobs)(delayed(run_task)(task, curve_sets[task[4]]) for task in tasks)
    rows = [row for task_rows in by_task for row in task_rows]
    return pd.DataFrame(rows, columns=[*KEYS, "output", "value"])


def find_misses(results: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the means, by `keys` and output, that miss their targets beyond Monte Carlo error."""
    results = results[results.output.isin(TARGETS)]
    table = results.groupby([*keys, "output"]).value.agg(["mean", "std", "count"]).reset_index()
    # A few repeats can agree by chance, so their spread is at least that of all repeats.
    deviations = np.fmax(table["std"], table.output.map(results.groupby("output").value.std()))
    table["se"] = deviations / np.sqrt(table["count"])
    low, high = np.transpose([TARGETS[output] for output in table.output])
    excess = np.maximum(low - table["mean"], table["mean"] - high)
    return table[excess > MAX_STANDARD_ERRORS * table.se].drop(columns="std")


def format_means(results: pd.DataFrame, keys: list[str]) -> str:
    """Return a Markdown table of the mean of each output by `keys`; rates are in percent."""
    table = results.pivot_table("value", keys, "output", sort=False)
    formats = {}
    for output in table:
        is_score = TARGETS.get(output.removeprefix("test ")) == TARGETS["AUC"]
        if is_score or output.endswith("width"):
            formats[output] = "{:+.2f}" if is_score else "{:.2f}"
        else:
            table[output], formats[output] = 100 * table[output], "{:.0f}"
    return format_markdown_table(table.reset_index(), formats)


def print_report(results: pd.DataFrame) -> bool:
    """Print the tables of `results`, and return whether every target is met."""
    for measure, rows in results.groupby("measure", sort=False):
        print(f"{measure}: {len(rows.drop_duplicates(KEYS)):,} repeats", end="\n\n")
        for keys in (["model", "response"], ["condition"], ["curves"]):
            print(format_means(rows, keys), end="\n\n")
    key_sets = [["response", "condition"], ["response"], ["condition"], ["curves"], []]
    misses = pd.concat(find_misses(results, ["measure", "model", *keys]) for keys in key_sets)
    print(f"Misses:\n{misses.to_string()}" if len(misses) else "Every target is met.")
    return misses.empty


def main() -> None:
    """Run the measures that the command line names, and print their tables."""
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--scale", type=float, default=1.0, help="the factor on the repeats")
    parser.add_argument("--output", type=Path, help="a CSV file for the result of each repeat")
    arguments = parser.parse_args()
    curve_sets = load_curve_sets(arguments.directory)
    tasks = list(list_tasks(arguments.measures, list(curve_sets), arguments.scale))
    results = run_study(tasks, curve_sets, n_jobs=-1)
    if arguments.output:
        results.to_csv(arguments.output, index=False)
    sys.exit(not print_report(results))


if __name__ == "__main__":
    main()
