"""The packaged profile on a real Slurm: one controller and one node, on the loopback address."""

import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.system
# Slurm's executor clears SLURM_CONF inside a job, so the commands must find the file here.
SYSTEM_CONFIGURATION = Path("/etc/slurm/slurm.conf")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def configuration(state):
    host = socket.gethostname().partition(".")[0]
    values = {
        "ClusterName": "ravenry",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={state}/munge",
        "StateSaveLocation": state,
        "SlurmdSpoolDir": state,
        "SlurmctldPidFile": state / "controller.pid",
        "SlurmdPidFile": state / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SlurmdParameters": "config_overrides",
        "MinJobAge": 7200,
        "KillWait": 2,
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000",
        "PartitionName": "all Nodes=ALL Default=YES",
    }
    return "".join(f"{key}={value}\n" for key, value in values.items())


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def jobs_of(scan):
    """The ID, state, megabytes and minutes of each job that was submitted for the scan."""
    listed = ask("squeue", "--noheader", "--states=all", "--sort=i", "--format=%i %T %m %l")
    jobs = re.findall(r"(\d+) (\w+) (\d+)M (\d+):", listed)
    scripts = {job: ask("scontrol", "write", "batch_script", job[0], "-") for job in jobs}
    return [job for job, script in scripts.items() if f"subject={scan}" in script]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return answer


@pytest.fixture(scope="module")
def slurm(needs):
    needs("munged", "slurmctld", "slurmd", "sbatch")
    if os.geteuid() or SYSTEM_CONFIGURATION.exists():
        pytest.skip("starts its own Slurm, so needs root and a machine without one")
    with ExitStack() as stack:
        # Not under pytest's private folder: munge wants its socket open to all.
        state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        state.chmod(0o755)
        log = stack.enter_context((state / "log").open("w"))

        def serve(*command):
            daemon = subprocess.Popen(command, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        SYSTEM_CONFIGURATION.write_text(configuration(state))
        stack.callback(SYSTEM_CONFIGURATION.unlink)
        (state / "key").touch(0o600)
        (state / "key").write_bytes(os.urandom(128))
        files = (f"--{name}-file={state}/{name}" for name in ("key", "pid", "seed"))
        serve("munged", "--foreground", f"--socket={state}/munge", *files)
        eventually((state / "munge").exists)
        serve("slurmctld", "-D")
        serve("slurmd", "-D")
        eventually(lambda: "idle" in ask("sinfo", "--noheader", "--format=%t").split())
        stack.callback(ask, "scancel", "--partition=all")
        yield


def on_cluster(lab):
    lab.folder = lab.folder.rename(lab.folder.with_name("Zoë's lab"))
    for scan in ("sub-01", "sub-02"):
        lab.forget(scan)


def with_accounting(lab):
    """Variables under which sacct answers as it does on a cluster with a database."""
    sacct = lab.folder / "bin" / "sacct"
    sacct.parent.mkdir()
    sacct.write_text(
        '#!/bin/sh\ncase "$*" in *JobIdRaw*) squeue --noheader --states=all "--format=%i|%T" | '
        "sed 's/CANCELLED/& by 1000/';; esac\n"
    )
    sacct.chmod(0o755)
    return {"PATH": f"{sacct.parent}:{os.environ['PATH']}"}


def test_a_cluster_gives_the_same_results_though_a_job_is_cancelled(
    slurm, lab, finished, installed
):
    assert "would misread" in lab.run("--", "--profile", "slurm", status=2)
    on_cluster(lab)
    arguments = ["participant", "--", "--profile", "slurm"]
    env = with_accounting(lab) | {"PYTHONPATH": ""}
    process = lab.start(lab.command(*arguments), python=installed, env=env)
    try:
        lab.wait_for("logs/sub-01/anatomy.log", process)
        # A cluster job reads its own specification, and never the table.
        lab.table.unlink()
        ask("scancel", jobs_of("sub-01")[0][0])
        said = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == 0, said
    numbers = ("sub-*/anat/*", "group/*.tsv")
    assert lab.results(*numbers) == finished.results(*numbers)

    first, second = jobs_of("sub-01")
    assert (first[1], second[1]) == ("CANCELLED", "COMPLETED")
    assert [int(amount) for amount in second[2:]] == [2 * int(amount) for amount in first[2:]]
    assert len(jobs_of("sub-02")) == 1


def test_ctrl_c_leaves_no_job_in_the_queue(slurm, lab):
    on_cluster(lab)
    for scan in ("sub-03", "sub-04", "sub-05", "sub-06"):
        lab.forget(scan)
    process = lab.start(lab.command("participant", "--", "--profile", "slurm"))
    try:
        while not ask("squeue", "--noheader"):
            assert process.poll() is None, process.stdout.read()
        os.killpg(process.pid, signal.SIGINT)  # while it is still submitting
        said = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == 1 and "Stopped." in said
    assert not ask("squeue", "--noheader", "--states=pending,running")


@pytest.mark.parametrize(
    "resource, message",
    [
        ("slurm_partition=absent", "Invalid partition name"),
        ("slurm_extra='--qos=x'", "not allowed"),
    ],
)
def test_a_refused_job_ends_the_run_with_slurms_message(slurm, lab, resource, message):
    on_cluster(lab)
    cluster = ["--profile", "slurm", "--default-resources", resource]
    assert message in lab.run("participant", "--", *cluster, status=1)
    assert not (lab.out / "work/scans/sub-01/features.json").exists()
