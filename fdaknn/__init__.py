"""Nearest-neighbour regression and classification on curves, with R's formula style."""

import lazy_loader

from fdaknn._migrations.paths import register_old_modules

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, because the scientific stack takes seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_old_modules()
