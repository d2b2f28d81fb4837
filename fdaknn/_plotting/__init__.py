"""Matplotlib figures, drawn from arrays, tables and frozen records.

Nothing here depends on a fitted model or a result class. These modules import pyplot, so a module
that does more than plotting imports them only inside its plot methods.
"""
