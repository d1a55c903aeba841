"""From which starts does this optimiser reach which minimum, and why?

Names are imported on first use, so that `import landscape` and `landscape --help` do not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
