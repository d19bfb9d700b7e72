import pytest

from ravenry.cohort.errors import InputError


@pytest.fixture
def icv_of(read, tmp_path):
    def icv_of(*cells):
        for number in range(len(cells)):
            (tmp_path / f"{number}.nii.gz").write_bytes(b"an image")
        rows = [f"sub-{number},{number}.nii.gz,{cell}" for number, cell in enumerate(cells)]
        return read("\n".join(["participant_id,t1w,ICV", *rows])).icv

    return icv_of


@pytest.mark.parametrize("cells", [(1.5, 1.25), (1500, 1250), (1500000, "1.25e6")])
def test_litres_millilitres_and_cubic_millimetres_give_the_same(icv_of, cells):
    assert icv_of(*cells, "n/a") == {"sub-0": 1.5e6, "sub-1": 1.25e6}


def test_an_empty_column_replaces_nothing(icv_of):
    assert icv_of("n/a", "") == {}


@pytest.mark.parametrize("cells", [(1500, 1400, 1.3), (1500, 1400, 0), (-0.2, 0.1, 0.2)])
def test_mixed_units_zeros_and_scores_are_refused(icv_of, cells):
    with pytest.raises(InputError, match="no intracranial volume"):
        icv_of(*cells)
