import pytest

from ravenry.cohort.errors import InputError
from ravenry.cohort.settings import complete_settings, parse_assignment, read_settings


def settle(changes):
    problems = []
    return complete_settings({"input": "in", "output": "out"} | changes, problems), problems


def test_a_file_keeps_ids_as_text_and_paths_beside_itself(tmp_path):
    path = tmp_path / "lab.yaml"
    path.write_text("exclude: [010, 1e3]\ntargets: no\nparticipants: p.tsv\ntests:\n", "utf-8-sig")
    settings, problems = settle(read_settings(path))
    assert not problems
    assert (settings["exclude"], settings["targets"]) == (["010", "1e3"], ["no"])
    assert settings["participants"] == str(tmp_path / "p.tsv")


def test_an_assignment_changes_one_setting_of_its_section():
    settings, _ = settle(parse_assignment("learning.costs=[1, 2.5]"))
    assert settings["learning"] == settle({})[0]["learning"] | {"costs": [1, 2.5]}


@pytest.mark.parametrize(
    "assignment, message",
    [
        ("resoluton=2", "Unknown setting 'resoluton'. Did you mean 'resolution'?"),
        ("engine=ants", "Did you mean 'registration.engine'?"),
        ("registration.engine=syn", "'registration.engine' is 'syn', but it should be 'hammer'"),
        ("registration=ants", "it is a section"),
        ("resolution=0", "'resolution' is '0'"),
        ("resolution=nan", "'resolution' is 'nan'"),
        ("template.name=../x", "only letters and digits"),
        ("shape.test_degree=30", "above shape.fit_degree"),
        ("learning.validation=leave-site-out", "--site"),
    ],
)
def test_a_bad_setting_gets_one_line(assignment, message):
    (problem,) = settle(parse_assignment(assignment))[1]
    assert message in problem and "\n" not in problem


@pytest.mark.parametrize(
    "text, message",
    [
        ("seed: 1\nseed: 2", "line 2.*set twice"),
        ("a:\n\tb: 1", "line 2.*tabs"),
        ("- 1", "must hold"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (tmp_path / "lab.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_settings(tmp_path / "lab.yaml")


def test_no_break_spaces_from_a_web_page_are_spaces(tmp_path):
    (path := tmp_path / "lab.yaml").write_text("tests:\n\xa0\xa0session:\xa0last\nsite: a\xa0b")
    assert read_settings(path) == {"tests": {"session": "last"}, "site": "a\xa0b"}
