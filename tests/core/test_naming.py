"""Which source input goes to when `--source` is not given."""

import pytest

from jobledger.naming import SourceNames
from jobledger.schemas.errors import UsageError


@pytest.fixture
def names(session):
    return SourceNames(session)


def test_each_identity_is_a_source_of_its_own(names):
    assert [names.default_name("slurm", it) for it in ("a", "b", "a")] == ["a", "b", "a"]
    with pytest.raises(UsageError, match="a or b"):
        names.default_name("slurm", "")


def test_input_with_no_identity_joins_the_only_source_before_or_after(names):
    assert [names.default_name("slurm", it) for it in ("a", "")] == ["a", "a"]
    assert [names.default_name("htcondor", it) for it in ("", "ap", "ap2")] == [
        "htcondor",
        "htcondor",
        "ap2",
    ]


def test_a_chosen_name_is_kept_for_its_identity_and_not_guessed_for_another(names):
    names.record("htcondor", "ap1", "ap1.example.org")
    names.record("slurm", "big", "")

    assert names.default_name("htcondor", "ap1.example.org") == "ap1"
    with pytest.raises(UsageError, match="big or alpha"):
        names.default_name("slurm", "alpha")
