from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.charging.money import Charge, costs
from jobledger.charging.rates import charge_settings
from jobledger.config import load_config
from jobledger.reports import REPORTS
from jobledger.schemas.errors import UsageError
from tests.accounting.jobs import HOUR, T0, at, columns, configure, job, report, send, unproven_job

EUROS = '[charges]\ncurrency = "EUR"\n'
PROJECTS = """
[[project]]
name = "atlas"
members = [{ source = "ap1", account = "group_atlas*" }, { source = "hpc", user = "ann" }]
[[project]]
name = "other's"
members = [{ account = "group*" }]
"""


def lines(table, *more):
    return [(*row[:-1], str(row[-1])) for row in columns(table, *more, "line", "hours", "cost")]


def test_each_resource_has_a_line_and_unproven_time_is_outside_the_total(session):
    configure(session, EUROS + """
        [[rate]]
        core_hour = 0.1
        [[rate]]
        queue = "big"
        gpu_hour = "1.50"
        memory_gb_hour = 0.005
        billing_hour = 0.02
        benchmark_hour = 0.001
        [[benchmark]]
        score = 12.5
    """)  # fmt: skip
    send(session, {
        "1": job(hours=10, cores=4, gpus=2, memory_mb=8192, billing=6, queue="big", account="a"),
        "2": unproven_job(account="b"),
    })  # fmt: skip
    table = report(session, "cost")
    assert lines(table, "account") == [
        ("a", "benchmark", 500, "0.50"),
        ("a", "billing", 60, "1.20"),
        ("a", "gpus", 20, "30.00"),
        ("a", "memory", 80, "0.40"),
        ("a", "total", None, "32.10"),
        ("b", "cores", 2, "0.20"),
        ("b", "total", None, "0.20"),
        ("b", "unproven", None, "0.40"),
    ]
    assert table.notes == ("Total: 32.30 EUR. Unproven, and not in the total: 0.40 EUR.",)


def test_a_run_is_split_where_a_new_rate_begins_in_the_configs_zone(session):
    configure(session, 'timezone = "Europe/Berlin"\n' + EUROS + """
        [[rate]]
        core_hour = 1
        [[rate]]
        from = 2025-03-10
        core_hour = 2
        [[rate]]
        source = "cloud"
        from = 2025-01-01
        core_hour = 7
    """)  # fmt: skip
    for source in ("cloud", "hpc"):
        send(session, {"1": job(at("2025-03-09T22:00+01:00"), 5)}, source)
    assert lines(report(session, "cost", by="source", timezone="Asia/Tokyo", period="month")) == [
        ("cores", 5, "35.00"), ("total", None, "35.00"),
        ("cores", 2, "2.00"), ("cores", 3, "6.00"), ("total", None, "8.00"),
    ]  # fmt: skip


def test_small_jobs_are_not_rounded_away(session):
    configure(session, EUROS + "[[rate]]\ncore_hour = 0.004\n")
    send(session, {str(number): job(user=f"u{number % 7}") for number in range(100)})
    for by in ("job", "user", ""):
        rows = report(session, "cost", by=by).dicts()
        assert sum(row["cost"] for row in rows if row["line"] == "total") == Decimal("0.40")
        assert sum(row["cost"] for row in rows if row["line"] == "cores") == Decimal("0.40")


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(0, 10**7), st.integers(-(10**12), 10**12))
    ),
    st.integers(0, 4),
)
def test_rounding_keeps_the_total_and_stays_within_a_cent(items, decimals):
    charges = [
        Charge(1, (group,), False, "cores", f"{Decimal(p) / 10**5:f}", q) for group, p, q in items
    ]
    exact = [Fraction(price * quantity, 10**5 * HOUR) for _, price, quantity in items]
    rounded, cent = costs(charges, decimals), Decimal(10) ** -decimals
    total = Decimal(sum(exact).numerator) / sum(exact).denominator
    assert sum(rounded) == total.quantize(cent, ROUND_HALF_UP)
    assert all(abs(Fraction(a) - b) < cent for a, b in zip(rounded, exact, strict=True))


def test_what_cannot_be_priced_is_named(session):
    configure(session, EUROS + '[[rate]]\nqueue = "big"\ncore_hour = 1\nmemory_gb_hour = 1\n')
    send(session, {"1": job(hours=3), "2": job(queue="big"), "3": job(queue="big", cores=None)})
    table = report(session, "cost")
    assert lines(table) == [("cores", 3, "None"), ("cores", 1, "1.00"), ("total", None, "1.00")]
    notes = " ".join(table.notes)
    assert "no rate covers 3.00 core hours" in notes
    assert "1 jobs with an unknown number of cores" in notes
    assert "2 jobs with an unknown amount of memory" in notes


def test_a_rate_for_a_misspelled_source_is_pointed_out(session):
    configure(session, EUROS + '[[rate]]\ncore_hour = 1\n[[rate]]\nsource = "hcp"\ncore_hour = 2\n')
    send(session, {"1": job()})
    assert "names source 'hcp', but the ledger has: hpc" in report(session, "cost").notes[-1]


def test_projects_join_users_and_accounts_of_different_sources(session):
    configure(session, EUROS + "[[rate]]\ncore_hour = 1\n" + PROJECTS)
    send(session, {"1": job(account="group_atlas.prod"), "2": job(account="groupXatlas")}, "ap1")
    send(session, {"1": job(hours=2, user="ann"), "2": job(hours=4, user="bob")})
    expected = [("atlas", 3), ("other's", 1), (None, 4)]
    assert columns(report(session, "usage", by="project"), "project", "core_hours") == expected
    assert columns(report(session, "cost", by="project"), "project", "cost")[1::2] == expected


@pytest.mark.parametrize("name", REPORTS)
def test_every_report_groups_by_project(session, name):
    configure(session, EUROS + "[[rate]]\ncore_hour = 1\n" + PROJECTS)
    send(session, {"1": job(user="ann"), "2": job(T0, None, user="ann")}, covered=(T0, T0 + HOUR))
    assert {row["project"] for row in report(session, name, by="project").dicts()} == {"atlas"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[rate]]\ncore_hour = 1", r"needs a \[charges\] table"),
        (EUROS + "[[rate]]\nqueue = 'a'", "needs one of core_hour"),
        (EUROS + "[[rate]]\ncore_hours = 1", "unknown key `core_hours`"),
        (EUROS + "[[rate]]\ncore_hour = -1", "`core_hour` must be from 0"),
        (EUROS + "[[rate]]\ncore_hour = nan", "`core_hour` must be from 0"),
        (EUROS + "[[rate]]\ncore_hour = '0,5'", r"rate\[0\].core_hour"),
        (EUROS + "[[rate]]\ncore_hour = 1\nfrom = '01/02/2025'", r"rate\[0\].from"),
        (EUROS + "[[rate]]\ncore_hour = 1\n[[rate]]\ngpu_hour = 1", "tables 1 and 2 have the same"),
        ("[[watchdog.rule]]\nkind = 'restarts'\n" * 2, "two rules are named 'restarts'"),
        ("[[watchdog.rule]]\nkind = 'idle'", "`kind` must be one of cpu-underuse"),
        ("[[watchdog.rule]]\nkind = 'budget'\nlimit = 1\nproject = 'x'", "is named 'x'"),
        ("", "there is no rate card"),
    ],
)
def test_a_wrong_config_gets_a_message_that_names_the_key(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        charge_settings(load_config(tmp_path / "config.toml"))
