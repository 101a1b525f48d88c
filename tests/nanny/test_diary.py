import random

import pytest

from controlplane.model.errors import MusterError
from controlplane.nanny import diary
from controlplane.nanny.diary import Diary, Stamp


@pytest.mark.parametrize("seed", range(5))
def test_whatever_has_come_and_gone_is_remembered_or_declared_forgotten(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(diary, "JOBS_KEPT", 4)
    monkeypatch.setattr(diary, "LINES_BETWEEN_TIDYING", 20)
    chance, present, gone = random.Random(seed), {}, {}
    book = Diary(tmp_path, present.keys)
    for serial in range(1, 150):
        job = chance.randrange(1, 10)
        present[attempt := f"{job}.main.{serial}.{serial:x}"] = job, serial
        book.note(attempt)
        while len(present) > chance.randrange(4):
            job, ended = present.pop(chance.choice(list(present)))
            gone[job] = max(gone.get(job, 0), ended)
        if chance.random() < 0.1:
            book = Diary(tmp_path, present.keys)
        departed, forgotten = book.departed()
        assert all(departed.get(job) == latest or latest <= forgotten for job, latest in gone.items())
        assert all(latest <= gone[job] for job, latest in departed.items())
    assert 0 < forgotten < serial
    assert len((tmp_path / "diary").read_text().splitlines()) < 40


def test_a_diary_that_a_power_cut_has_padded_with_zeros_goes_on(tmp_path):
    Diary(tmp_path, set)
    with (tmp_path / "diary").open("ab") as file:
        file.write(bytes(40))
    (book := Diary(tmp_path, set)).note("7.main.0.a")
    assert book.departed() == ({7: 10}, 0)


def test_a_node_never_goes_back_to_an_earlier_epoch(tmp_path):
    Stamp(tmp_path).advance("20.seal")
    with pytest.raises(MusterError, match="has been replaced"):
        Stamp(tmp_path).advance("3.seal")
    assert Stamp(tmp_path).text == "20.seal"
