import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which are not ours to ship."""
    folder = os.environ.get("RAVENRY_DATA")
    if not folder:
        pytest.skip("RAVENRY_DATA does not name a folder of real scans")
    return Path(folder)


@pytest.fixture(scope="session")
def template():
    from ravenry.imaging.template_stage import build_template

    return build_template()
