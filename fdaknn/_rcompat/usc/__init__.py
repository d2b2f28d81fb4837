"""The port of R's fda.usc. `fdaknn.usc` exports its public functions."""
