"""Targets for networks that do more than classify: pass one as ``target=``, or a list with one for each input."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
