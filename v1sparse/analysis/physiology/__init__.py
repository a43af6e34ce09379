"""An electrophysiologist's experiments, for any network. None changes the network it is given."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
