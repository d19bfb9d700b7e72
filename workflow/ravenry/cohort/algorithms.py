"""Versions of the per-scan algorithms, which saved models record.

Raise one whenever a change alters its output enough that features from before and after must not
be mixed. Its step then runs again, even if only a library changed, and older models are refused.
"""

ALGORITHM_VERSIONS = {"anatomy": 2, "hammer": 2, "ants": 2, "ravens": 1, "features": 2}
ENGINES = ("hammer", "ants")


def algorithms_of(engine: str) -> dict[str, int]:
    """The versions that maps registered by this engine depend on."""
    unused = set(ENGINES) - {engine}
    return {name: version for name, version in ALGORITHM_VERSIONS.items() if name not in unused}
