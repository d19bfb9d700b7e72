import pytest

from ravenry.cohort.errors import InputError
from ravenry.cohort.groups import describe_groups


def table(values):
    return "\n".join(["participant_id|t1w|x", *(f"{n}|{n}.nii|{v}" for n, v in enumerate(values))])


@pytest.mark.parametrize("use", ["targets", "covariates", "site"])
@pytest.mark.parametrize("mark", ["?", "-", "--", "\u2014", ".", "#NULL!"])
def test_a_mark_for_a_missing_value_is_no_group(read, use, mark):
    assert read(table(["a", mark, "b"]), **{use: "x"}).variables["x"] == {
        "sub-0": "a",
        "sub-2": "b",
    }


def test_a_dash_is_missing_among_numbers_and_a_class_beside_a_plus(read):
    assert read(table([1.5, "-", 2]), covariates="x").variables["x"] == {"sub-0": 1.5, "sub-2": 2}
    assert list(read(table("+-?"), targets="x").variables["x"].values()) == ["+", "-"]


@pytest.mark.parametrize(
    "usual, other",
    [
        *[("male", "M"), ("F", "Female"), ("left", "L"), ("yes", "Y"), ("patient", "patient.")],
        *[("non-smoker", "Non smoker"), ("site 1", "Site_1"), ("Contrôle", "controle")],
        *[("patient", "pa\u200btient"), ("patient", "\uff50atient")],
    ],
)
def test_spellings_of_one_group_are_one_group(read, usual, other):
    found = read(table([other, usual, usual, "z"]), targets="x").variables["x"]
    assert list(found.values()) == [usual, usual, usual, "z"]


@pytest.mark.parametrize(
    "groups",
    [
        *["AD ADHD", "A AB B", "APOE+ APOE-", "A-T- A-T+ A+T-", "old older oldest", "O Ö"],
        *["MCI MCI-c", "1.5T 15T", "smoker non-smoker", "male female", "PD PDD MS", "A A'"],
    ],
)
def test_other_groups_stay_apart(read, groups):
    assert list(read(table(groups.split()), targets="x").variables["x"].values()) == groups.split()


@pytest.mark.parametrize("use", ["targets", "covariates", "site"])
@pytest.mark.parametrize("other", ["C", "ctrl", "con", "Controls", "control?"])
def test_what_may_be_a_second_spelling_is_refused_until_the_user_says(read, use, other):
    text = table(["control", "control", other, "AD"])
    with pytest.raises(InputError, match="line 4: .* another spelling of 'control'"):
        read(text, **{use: "x"})
    found = read(text, target_kinds={"x": "classification"}, **{use: "x"}).variables["x"]
    assert found["sub-2"] == other


def test_rows_in_two_encodings_do_not_split_a_group(read, tmp_path):
    first, last = table(["Zürich", "Bern", "Zürich"]).rsplit("\n", 1)
    (path := tmp_path / "mixed.csv").write_bytes(first.encode() + f"\n{last}".encode("cp1252"))
    with pytest.raises(InputError, match="another spelling"):
        read(path, site="x")


def test_the_groups_are_told_in_people_and_in_the_users_spelling(read):
    rows = ["1,pre,Patient", "1,post,Patient", "2,pre,patient.", "3,pre,HC", "4,pre,?"]
    text = "participant_id,session_id,x,t1w\n" + "\n".join(
        f"{row},{n}.nii" for n, row in enumerate(rows)
    )
    assert list(describe_groups(read(text, targets="x"), "last")) == [
        "Target x: Patient (2 people, also spelled 'patient.'), HC (1 person), "
        "no value for 1 person.",
        "Of several scans, tests take the last: ses-post (1 person).",
    ]
