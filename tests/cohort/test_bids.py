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
