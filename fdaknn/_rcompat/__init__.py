"""R-compatible functions, which `fdaknn.npfda` and `fdaknn.usc` export.

Only `engine` imports the internals of model fitting and inference; the other modules go through it.
"""
