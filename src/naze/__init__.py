"""naze explains trained models. Each name is imported on first use, so ``import naze`` is instant.

``__init__.pyi`` lists the public names.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
