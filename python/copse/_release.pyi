"""`make` writes the module from common/version.h."""

RELEASE: str
