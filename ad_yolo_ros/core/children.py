"""How this package starts its own modules as child processes."""

import sys

_RUN = "import runpy, sys; del sys.path[0]; runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"


def module_command(module: str) -> list[str]:
    """Like `python -m`, but blind to the working folder, where a clone or a stray script would shadow a package."""
    return [sys.executable, "-c", _RUN, module]
