"""The ``naze`` command."""
