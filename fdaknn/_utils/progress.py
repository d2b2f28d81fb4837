"""Progress bars for interactive sessions, which are erased on completion."""

import os
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextvars import ContextVar
from typing import Any, TextIO

# Elapsed time after which a progress bar appears. Heuristic; documented in docs/speed.md.
PROGRESS_DELAY_SECONDS = 2.0

# True while an outer loop tracks progress, so that nested loops show no second bar.
_progress_active: ContextVar[bool] = ContextVar("progress_active", default=False)


class _NotebookStream:
    """A text stream that overwrites one output of a notebook cell.

    Text written to stderr would remain in the notebook, highlighted in red.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self.display_handle: Any = None

    def write(self, text: str) -> None:
        """Replace the displayed output with `text`."""
        from IPython.display import display

        content = {"text/plain": text.strip()}
        if self.display_handle is None:
            self.display_handle = display(content, raw=True, display_id=True)
        else:
            self.display_handle.update(content, raw=True)

    def flush(self) -> None:
        """Do nothing, because `write` is unbuffered."""


def _get_progress_stream() -> TextIO | _NotebookStream | None:
    """Return the notebook or terminal stream for a progress bar, or None if not interactive.

    The result is also None outside the main thread, and if FDAKNN_PROGRESS is "0".
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if os.environ.get("FDAKNN_PROGRESS") == "0" or not in_main_thread:
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None and hasattr(shell, "kernel"):
        # Programs that execute a notebook in order to export it set allow_stdin to False.
        is_interactive = shell.kernel.get_parent().get("content", {}).get("allow_stdin")
        return _NotebookStream() if is_interactive else None
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None


def track_progress[R](results: Iterator[R], total: int, label: str) -> Generator[R]:
    """Yield `results`, showing a bar titled `label` after `PROGRESS_DELAY_SECONDS`.

    `total` is the number of results. Nested calls show no second bar.
    """
    if total < 2 or _progress_active.get() or (stream := _get_progress_stream()) is None:
        yield from results
        return
    start_time = time.monotonic()
    bar: Any = None
    _progress_active.set(True)
    try:
        for n_completed, result in enumerate(results, 1):
            if bar is not None:
                bar.update()
            elif time.monotonic() - start_time > PROGRESS_DELAY_SECONDS:
                from tqdm import tqdm

                bar = tqdm(total=total, initial=n_completed, desc=label, leave=False, file=stream)
            yield result
    finally:
        _progress_active.set(False)
        if bar is not None:
            bar.close()
