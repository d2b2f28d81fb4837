"""The result classes of the fitting functions, with their summaries, tables and plot data."""
