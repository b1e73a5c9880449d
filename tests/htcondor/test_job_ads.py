"""The attributes of 028 events, in whatever order and spelling a site's config gives them."""

import random
from datetime import UTC

from jobledger.connectors.htcondor import text_ads
from jobledger.connectors.htcondor.job_ads import ATTRIBUTES
from tests.support.condor_events import EXECUTE, SUBMIT, TERMINATE, event
from tests.support.loading import load, view

QUEUED = 1_798_761_600  # 2027-01-01 00:00:00 UTC
TITLE = "Job ad information event triggered."


def test_any_list_of_names_is_read_alike_the_first_time_and_the_next():
    choose = random.Random(1)
    for _ in range(200):
        names = choose.sample([*ATTRIBUTES, "Owner2", "MyOwner", "Cmd"], 4)
        spelled = [choose.choice([str.upper, str.title])(name) for name in names]
        for _ in range(2):
            ad = {name: f'"Owner = {choose.random()}"' for name in names}
            lines = [f"{it} = {value}" for it, value in zip(spelled, ad.values(), strict=True)]
            found = text_ads.values("\n".join([TITLE, *lines, "..."]).encode())
            assert found == tuple(ad.get(name, "").encode() for name in ATTRIBUTES)


def test_an_attribute_that_is_edited_between_two_like_events_is_noticed(session, tmp_path):
    def ad(at, trigger, group):
        lines = f'AcctGroup = "{group}"', f"QDate = {QUEUED}", f"TriggerEventTypeNumber = {trigger}"
        return event(28, 1, f"2027-01-01 {at}", "\n".join([TITLE, *lines]))

    log = tmp_path / "job.log"
    log.write_text(
        event(0, 1, "2027-01-01 00:00:00", SUBMIT)
        + ad("00:00:00", 0, "atlas")
        + event(1, 1, "2027-01-01 00:01:00", EXECUTE)
        + ad("00:01:00", 1, "atlas")
        + event(5, 1, "2027-01-01 00:02:00", TERMINATE)
        + ad("00:02:00", 5, "cms")
    )
    load(session, log, zone=UTC)
    assert [(it["account"], it["wall_seconds"]) for it in view(session, "jobs")] == [("cms", 60)]
