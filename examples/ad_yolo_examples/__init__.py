"""One plug-in of each kind. docs/extending.md describes the interfaces."""
