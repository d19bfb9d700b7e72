import os
import subprocess
import sys

SOURCE = """
import numpy as np
from ravenry.imaging.compiled import jit

@jit
def total(values):
    result = values[0]
    for value in values[1:]:
        result += value
    return result
"""
CALL = """
import sys, numpy as np
from sums import total
print(int(total(np.arange(5, dtype=sys.argv[1]))), sum(total.stats.cache_misses.values()))
"""


def test_jobs_on_mixed_cpus_share_a_cache_outside_a_read_only_install(tmp_path):
    install = tmp_path / "install"
    install.mkdir()
    (install / "sums.py").write_text(SOURCE)
    # Permissions do not stop root, but a file in the place of the folder does.
    (install / "__pycache__").touch()
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "home"), "HOME": str(tmp_path)}
    environment.pop("NUMBA_CACHE_DIR", None)
    other_cpu = {"NUMBA_CPU_NAME": "generic"}
    jobs = [("float32", {}), ("float32", {}), ("int64", {}), ("float32", other_cpu)]

    def compilations():
        started = [
            subprocess.Popen(
                [sys.executable, "-c", CALL, kind],
                cwd=install,
                env=environment | cpu,
                stdout=subprocess.PIPE,
            )
            for kind, cpu in jobs
        ]
        answers = [job.communicate(timeout=300)[0].split() for job in started]
        assert [int(answer[0]) for answer in answers] == [10] * len(jobs)
        return sum(int(answer[1]) for answer in answers)

    assert compilations() == 3
    assert compilations() == 0
    assert sorted(path.name for path in install.iterdir()) == ["__pycache__", "sums.py"]
