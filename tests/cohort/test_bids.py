from contextlib import nullcontext
from datetime import datetime

import pytest

from ravenry.cohort.errors import InputError


@pytest.fixture
def bids(tmp_path):
    def make(*images, **tables):
        for name in images:
            folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
            anat = tmp_path.joinpath(*folders, "anat")
            anat.mkdir(parents=True, exist_ok=True)
            (anat / f"{name}.nii.gz").touch()
        for name, text in tables.items():
            path = f"sub-01/sub-01_{name}.tsv" if name == "sessions" else f"{name}.tsv"
            (tmp_path / path).write_text(text)
        return tmp_path

    return make


def images(cohort):
    return [scan.inputs["t1w"].name.removesuffix("_T1w.nii.gz") for scan in cohort.active]


def test_sessions_take_their_own_variables_and_their_persons(read, bids):
    folder = bids(
        *("sub-01_ses-pre_T1w", "sub-01_ses-post_T1w", "sub-01_ses-pet_T2w", "sub-02_ses-pre_T1w"),
        participants="participant_id\tage\tsex\n1\t20\tF\nsub-02\t30\tM\n",
        sessions="session_id\tage\nses-pre\t21\nses-pet\t22\npost\t23\n",
    )
    cohort = read(folder, targets="sex", covariates="age")
    assert [scan.name for scan in cohort.scans] == list(cohort.variables["age"])
    ages = [("sub-01_ses-pre", 21), ("sub-01_ses-post", 23), ("sub-02_ses-pre", 30)]
    assert list(cohort.variables["age"].items()) == ages
    assert list(cohort.variables["sex"].values()) == ["F", "F", "M"]


def test_a_session_without_an_age_does_not_get_its_persons(read, bids):
    folder = bids(
        *("sub-01_ses-1_T1w", "sub-01_ses-2_T1w", "sub-02_ses-1_T1w"),
        participants="participant_id\tage\n01\t20\n02\t30\n",
        sessions="session_id\tage\n1\t21\n2\tn/a\n",
    )
    assert read(folder, covariates="age").variables["age"] == {
        "sub-01_ses-1": 21,
        "sub-02_ses-1": 30,
    }
    with pytest.raises(InputError, match="is '20', but '21' in sub-01_sessions.tsv, line 2"):
        read(folder, participants=str(folder / "participants.tsv"))


def test_a_second_table_does_not_reorder_listed_sessions(read, bids, tmp_path):
    folder = bids("sub-01_ses-pre_T1w", "sub-01_ses-post_T1w", sessions="session_id\npre\npost\n")
    for rows in ("02,a\n03,a\n01,pre", "01,post\n01,pre"):
        (tmp_path / "more.csv").write_text(f"participant_id,session_id\n{rows}")
        cohort = read(folder, participants=str(tmp_path / "more.csv"))
        assert images(cohort) == ["sub-01_ses-pre", "sub-01_ses-post"]


def test_a_session_that_the_filter_empties_keeps_its_row(read, bids):
    cohort = read(
        bids("sub-01_ses-1_acq-b_T1w", "sub-01_ses-2_acq-a_T1w"), bids_filter={"acq": "a"}
    )
    assert images(cohort) == ["sub-01_ses-2_acq-a"]
    assert {scan.name for scan in cohort.scans} == {"sub-01_ses-1", "sub-01_ses-2"}


def test_the_last_run_is_taken_and_said_unless_a_filter_chooses(read, bids):
    folder = bids("sub-01_run-2_T1w", "sub-01_run-10_T1w", "sub-02_T1w")
    cohort = read(folder)
    assert images(cohort) == ["sub-01_run-10", "sub-02"]
    assert "sub-01_run-10_T1w.nii.gz" in cohort.roster.notes[0]
    assert images(read(folder, bids_filter={"run": "02"})) == ["sub-01_run-2", "sub-02"]


def test_acquisitions_need_a_filter(read, bids):
    folder = bids("sub-01_acq-a_T1w", "sub-01_acq-b_T1w", "sub-02_acq-b_T1w")
    with pytest.raises(InputError, match="Several images could be the scan of sub-01.*bids_filter"):
        read(folder)
    assert images(read(folder, participant_label="02")) == ["sub-02_acq-b"]
    cohort = read(folder, bids_filter={"acq": "a"})
    assert images(cohort) == ["sub-01_acq-a"]
    assert len(cohort.scans) == 2


def test_a_filter_that_matches_nothing_is_a_slip(read, bids):
    with pytest.raises(InputError, match="bids_filter.acquisition"):
        read(bids("sub-01_acq-a_run-1_T1w"), bids_filter={"acquisition": "a"})


def test_a_filter_chooses_sessions(read, bids):
    folder = bids("sub-01_ses-1_T1w", "sub-01_ses-2_T1w")
    assert images(read(folder, bids_filter={"ses": "ses-2"})) == ["sub-01_ses-2"]


def test_a_phase_image_is_no_candidate(read, bids):
    assert images(read(bids("sub-01_part-mag_T1w", "sub-01_part-phase_T1w"))) == ["sub-01_part-mag"]


def test_rows_without_scans_and_scans_without_rows_both_stay(read, bids):
    folder = bids("sub-01_T1w", "sub-02_T1w", participants="participant_id\tx\n01\ta\n03\tb\n")
    cohort = read(folder)
    assert [scan.name for scan in cohort.scans] == ["sub-01", "sub-02", "sub-03"]
    assert images(cohort) == ["sub-01", "sub-02"]
    assert cohort.roster.notes == ["participants.tsv has no row for 1 scan: sub-02."]


@pytest.mark.parametrize(
    "rows, cause", [("01\n01", "line 3 repeats sub-01"), ("1", "could be sub-001 or sub-01")]
)
def test_a_row_must_mean_one_person_once(read, bids, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(bids("sub-01_T1w", "sub-001_T1w", participants=f"participant_id\n{rows}\n"))


def test_named_sessions_need_a_stated_order(read, bids):
    people = "participant_id\tx\n01\ta\n02\tb\n"
    folder = bids("sub-01_ses-pre_T1w", "sub-01_ses-post_T1w", "sub-02_T1w", participants=people)
    assert len(read(folder).active) == 3
    assert len(read(folder, targets="x", exclude="01_ses-post").active) == 2
    with pytest.raises(InputError, match="order of the sessions of sub-01"):
        read(folder, targets="x")
    bids(sessions="session_id\tacq_time\npost\t03/04/2021\npre\t04/03/2021\n")
    with pytest.raises(InputError, match="acq_time such as"):
        read(folder, targets="x")
    bids(sessions="session_id\tacq_time\npost\t2021-01-01T09:00:00\npre\t2020-05-01T10:00:00\n")
    assert images(read(folder, targets="x"))[:2] == ["sub-01_ses-pre", "sub-01_ses-post"]


def test_digits_are_not_joined_across_punctuation(read, bids):
    folder = bids("sub-01_T1w", "sub-10_T1w", participants="participant_id\tx\n1.0\ta\n10.0\tb\n")
    assert read(folder, targets="x").variables["x"] == {"sub-01": "a", "sub-10": "b"}
    with pytest.raises(InputError, match="punctuation"):
        read(bids(participants="participant_id\n1-0\n"))


def test_a_person_without_a_scan_may_have_sessions(read, bids):
    folder = bids("sub-01_ses-1_T2w", "sub-02_T1w", sessions="session_id\nses-1\nses-2\n")
    assert images(read(folder)) == ["sub-02"]


def test_a_link_without_content_is_still_the_scan(read, bids):
    folder = bids("sub-01_T1w")
    image = folder / "sub-01/anat/sub-01_T1w.nii.gz"
    image.unlink()
    image.symlink_to("absent")
    assert read(folder).active[0].inputs == {"t1w": image}


TWO_GROUPS = "participant_id\tx\n01\ta\n02\tb\n"


def visits(bids, *sessions, **tables):
    names = (f"sub-01_ses-{session}_T1w" for session in sessions)
    return bids(*names, "sub-02_T1w", participants=TWO_GROUPS, **tables)


def order(cohort):
    return [scan.session[4:] for scan in cohort.active if scan.participant == "sub-01"]


def list_scans(folder, session, **times):
    rows = (f"anat/sub-01_ses-{session}_{kind}.nii.gz\t{time}" for kind, time in times.items())
    path = folder / f"sub-01/ses-{session}/sub-01_ses-{session}_scans.tsv"
    path.write_text("\n".join(["filename\tacq_time", *rows]))


@pytest.mark.parametrize("listed", ["post pre", "drug placebo", "placebo drug", "bl m12 m6"])
def test_the_rows_of_sessions_tsv_are_no_order(read, bids, listed):
    folder = visits(bids, *listed.split(), sessions="\n".join(["session_id", *listed.split()]))
    with pytest.raises(InputError, match="order of the sessions of sub-01"):
        read(folder, targets="x")


def test_a_users_own_table_gives_the_order_unless_the_names_speak_against_it(read):
    table = "participant_id,session_id,t1w,x\n1,{},a,a\n1,{},b,a\n2,1,c,b"
    assert read(table.format("placebo", "drug"), targets="x").active[0].session == "ses-placebo"
    for alphabetical in (("post", "pre"), ("followup", "initial"), ("retest", "test")):
        with pytest.raises(InputError, match="order of the sessions of sub-1"):
            read(table.format(*alphabetical), targets="x")


def test_ages_order_sessions_that_have_no_times(read, bids):
    folder = visits(bids, "post", "pre", sessions="session_id\tage\npost\t31.5\npre\t30.9\n")
    assert order(read(folder, targets="x")) == ["pre", "post"]


@pytest.mark.parametrize("first, second", [("pre", "post"), ("2", "1")])
def test_the_times_in_scans_tsv_order_the_sessions(read, bids, first, second):
    folder = visits(bids, first, second, sessions=f"session_id\n{second}\n{first}\n")
    list_scans(folder, first, T2w="2020-05-01T09:00:00", T1w="2020-05-01T10:00:00")
    list_scans(folder, second, T2w="2021-01-01T09:00:00Z", T1w="n/a")
    cohort = read(folder, targets="x")
    assert order(cohort) == [first, second]
    times = [scan.acq_time for scan in cohort.active]
    assert times == [datetime(2020, 5, 1, 10), datetime(2021, 1, 1, 9), None]
    bids(sessions=f"session_id\tacq_time\n{second}\t2019-01-01\n{first}\t2020-05-01\n")
    list_scans(folder, second, T1w="2021-01-01T09:00:00")
    with pytest.raises(InputError, match="in another order"):
        read(folder, targets="x")


def test_some_times_are_enough_to_refute_the_numbers(read, bids):
    rows = "session_id\tacq_time\n1\t{}-01-01\n2\tn/a\n3\t2021-01-01\n"
    assert order(read(visits(bids, 1, 2, 3, sessions=rows.format(2020)), targets="x")) == [*"123"]
    with pytest.raises(InputError, match="order of the sessions"):
        read(bids(sessions=rows.format(2022)), targets="x")


def test_a_second_table_adds_columns_and_fills_in_no_visit(read, bids, tmp_path):
    folder = visits(bids, 1, 2, 3, sessions="session_id\tage\n1\t21\n2\tn/a\n")
    (more := tmp_path / "more.csv").write_text("participant_id,age,iq\n1,21,100\n2,30,110")
    found = read(folder, participants=str(more), targets="x", covariates=["age", "iq"]).variables
    assert found["age"] == {"sub-01_ses-1": 21, "sub-02": 30}
    assert (list(found["x"].values()), list(found["iq"].values())) == (
        [*"aaab"],
        [100, 100, 100, 110],
    )
    more.write_text("participant_id,session_id,x\n1,1,a\n1,2,n/a")
    found = read(folder, participants=str(more), targets="x").variables
    assert list(found["x"]) == ["sub-01_ses-1", "sub-01_ses-3", "sub-02"]
    more.write_text("participant_id,x\n1,b")
    with pytest.raises(InputError, match="is 'b', but 'a' in participants.tsv"):
        read(folder, participants=str(more))


def test_a_mistyped_value_of_a_filter_is_a_slip(read, bids):
    folder = bids("sub-01_acq-mprage_T1w", "sub-01_T1w")
    with pytest.raises(InputError, match="'mprgae' of bids_filter.acq. Did you mean 'mprage'"):
        read(folder, bids_filter={"acq": "mprgae"})
    assert images(read(folder, bids_filter={"acq": "none"})) == ["sub-01"]


@pytest.mark.parametrize("key, cause", [("aqc", "no BIDS entity"), ("ses", "only in a BIDS")])
def test_a_filter_is_not_ignored_beside_a_table(read, key, cause):
    with pytest.raises(InputError, match=cause):
        read("participant_id,t1w\n1,a.nii", bids_filter={key: "a"})


def test_a_scan_with_a_contrast_agent_is_not_mixed_with_plain_ones_unasked(read, bids):
    folder = bids("sub-01_ce-gad_T1w", "sub-02_ce-gad_T1w")
    cohort = read(folder)
    assert len(cohort.active) == 2 and "contrast agent" in cohort.roster.notes[0]
    cohort = read(bids("sub-02_T1w"))
    assert images(cohort) == ["sub-02"]
    assert "sub-01 was taken with a contrast agent (ce-gad)" in cohort.roster.notes[0]
    assert "contrast agent" in cohort.scans[0].passed_over
    assert images(read(folder, keep="01")) == ["sub-01_ce-gad", "sub-02"]
    assert images(read(folder, bids_filter={"ce": "gad"})) == ["sub-01_ce-gad", "sub-02_ce-gad"]


def test_mp2rage_is_taken_where_there_is_no_t1w_or_on_request(read, bids):
    folder = bids("sub-01_UNIT1", "sub-01_inv-1_MP2RAGE", "sub-02_UNIT1", "sub-02_T1w")
    assert images(read(folder)) == ["sub-01_UNIT1.nii.gz", "sub-02"]
    chosen = read(folder, bids_filter={"suffix": "UNIT1"})
    assert images(chosen) == ["sub-01_UNIT1.nii.gz", "sub-02_UNIT1.nii.gz"]


def test_a_plus_is_part_of_a_label(read, bids):
    people = "participant_id\tx\nsub-1+2\ta\nsub-12\tb\n"
    folder = bids("sub-1+2_ses-a+b_acq-6p+s2_T1w", "sub-12_T1w", participants=people)
    found = read(folder, targets="x", bids_filter={"acq": "6p+s2"}).variables["x"]
    assert found == {"sub-1+2_ses-a+b": "a", "sub-12": "b"}


@pytest.mark.parametrize("store, refused", [(".git/annex/objects/a/b", False), ("raw", True)])
def test_datalads_links_to_one_object_are_two_files(read, bids, store, refused):
    folder = bids("sub-01_T1w", "sub-02_T1w")
    (folder / store).mkdir(parents=True)
    for image in list(folder.glob("sub-*/anat/*")):
        image.replace(folder / store / "content")
        image.symlink_to(f"../../{store}/content")
    with pytest.raises(InputError, match="listed for both") if refused else nullcontext():
        assert len(read(folder).active) == 2


def test_smripreps_folder_is_taken_as_it_is(read, bids):
    raw = bids(participants=TWO_GROUPS)
    own = {"t1w": "desc-preproc_T1w", "brain_mask": "desc-brain_mask", "tissues": "dseg"}
    warped = [f"space-MNI152NLin2009cAsym_res-2_{ending}" for ending in own.values()]
    others = ["desc-aseg_dseg", "label-GM_probseg", "desc-ribbon_mask", *warped]
    for person, endings in (
        ("01", [*own.values(), *others]),
        ("02", [*own.values()]),
        ("03", warped),
    ):
        anat = raw / f"derivatives/smriprep/sub-{person}/anat"
        anat.mkdir(parents=True)
        for ending in endings:
            (anat / f"sub-{person}_acq-a_{ending}.nii.gz").touch()
    cohort = read(raw / "derivatives/smriprep", targets="x")
    assert {role: path.name for role, path in cohort.active[0].inputs.items()} == {
        role: f"sub-01_acq-a_{ending}.nii.gz" for role, ending in own.items()
    }
    assert cohort.variables["x"] == {"sub-01": "a", "sub-02": "b"}
    assert "template's space" in cohort.scans[2].passed_over
