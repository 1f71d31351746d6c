"""Seamwitness tells an operator whether an AI agent's account of its work is true.

The public interface is the command line, the REST API and the stored formats. The only public
Python name is `__version__`; every module below this package is internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
