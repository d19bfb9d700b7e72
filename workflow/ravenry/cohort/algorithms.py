"""Versions of the per-scan algorithms, which saved models record.

Raise one whenever a change alters its output enough that features from before and after must not
be mixed. The cache does not depend on these: it follows the source itself.
"""

ALGORITHM_VERSIONS = {"anatomy": 2, "hammer": 2, "ants": 2, "ravens": 1, "features": 2}
