"""The HTTP service. `bento.py` is what BentoML runs, and `routes/` is where a request starts."""

import oodgate  # noqa: F401 (turns off BentoML's usage reports before it is imported)
