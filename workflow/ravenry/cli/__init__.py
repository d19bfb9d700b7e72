"""The `ravenry` command."""
