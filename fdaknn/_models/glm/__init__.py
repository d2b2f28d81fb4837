"""Generalised linear and additive models, fitted by penalised likelihood."""
