"""Every kind of fault once. The long campaign is `python -m tests.campaign`."""

import pytest

from tests.campaign.campaign import Campaign

pytestmark = pytest.mark.timeout(1200)


@pytest.mark.parametrize(("mode", "kinds"), [("kafka", 17), ("embedded", 7)])
def test_faults_change_nothing(tmp_path, mode, kinds):
    campaign = Campaign(mode, faults=kinds, at_once=5, session_timeout=4)
    verdict = campaign.run(tmp_path)
    assert verdict.examples == []
    assert (verdict.jobs, campaign.struck.total()) == (campaign.jobs, kinds)


def test_the_campaign_fails_without_a_safeguard(tmp_path):
    campaign = Campaign(faults=1, only=("lose_insert_replies",), without="feed-before-insert")
    verdict = campaign.run(tmp_path)
    assert verdict.counts["missing"] > 0
    assert all(example.startswith("feed: ") for example in verdict.examples)
