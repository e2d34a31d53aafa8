"""On a server's PYTHONPATH, this adds the pages beside it to that server's console."""

import os
import sys

if "trainshed.console.program" in sys.orig_argv:
    from trainshed.console import pages

    pages.__path__.append(os.path.join(os.path.dirname(__file__), "pages"))
