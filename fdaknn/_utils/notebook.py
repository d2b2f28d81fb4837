"""Display of figures in a notebook."""

import sys
from functools import partial

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


def prevent_double_display(figure: Figure) -> None:
    """Make a notebook display `figure` once, even if it is also the value of a cell."""
    if "inline" in plt.get_backend() and "IPython" in sys.modules:
        figure._ipython_display_ = partial(_display_once, figure)


def _display_once(figure: Figure) -> None:
    """Display `figure` in a notebook and close it, so that it is not displayed twice.

    The inline backend displays every figure that is still open when a cell ends.
    """
    from IPython import get_ipython
    from IPython.display import display

    del figure._ipython_display_
    # The kernel holds a message open while it formats the value of a cell's last line.
    is_cell_result = getattr(get_ipython().displayhook, "msg", None) is not None
    open_figures = [plt.figure(number) for number in plt.get_fignums()] if is_cell_result else []
    if figure in open_figures:
        for open_figure in open_figures:
            vars(open_figure).pop("_ipython_display_", None)
        plt.show()  # The cell's earlier figures come first.
    else:
        display(figure)
        plt.close(figure)
