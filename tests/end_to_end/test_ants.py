"""The ants engine through a whole run, with ANTsPy in an environment of its own."""

import json

ANTS = ("participant", "--participant-label", "01", "--set", "registration.engine=ants")


def test_the_engine_runs_and_its_pythons_place_is_no_part_of_a_result(ants_python, lab, finished):
    lab.run(*ANTS)
    assert {"sub-01/register", "sub-01/features"} <= lab.ran()
    assert lab.results("sub-01/anat/*xfm*") != finished.results("sub-01/anat/*xfm*")
    assert lab.statuses()["template_fit"]["sub-01"] > 0.9
    provenance = json.loads((lab.out / "provenance.json").read_text())
    record = json.loads((lab.out / "work/scans/sub-01/register.json").read_text())
    assert provenance["versions"]["antspyx"] == record["versions"]["antspyx"] == "0.6.3"

    (lab.folder / "elsewhere").symlink_to(ants_python.removesuffix("/bin/python"))
    named = ("--set", "registration.ants_python=elsewhere/bin/python")
    assert lab.would_run(*ANTS, *named) == set()
    results = lab.results("sub-01/anat/*")
    lab.forget("sub-01")
    lab.run(*ANTS, *named)
    assert lab.results("sub-01/anat/*") == results


def test_plain_snakemake_refuses_a_python_without_antspy(lab):
    before = lab.results("**/*.nii.gz", "provenance.json")
    said = lab.snakemake("registration={engine: ants, ants_python: /bin/false}", status=1)
    assert "ravenry install-ants" in said
    assert lab.results("**/*.nii.gz", "provenance.json") == before
