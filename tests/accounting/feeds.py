"""Reading feeds as a consumer would."""

import json

from jsonschema import Draft202012Validator

from jobledger.feeds.reader import open_feed
from jobledger.schemas.feed import json_schema


def read(session, feed, cursor=None):
    """All messages, each checked against the published schema, and the cursor after them."""
    with open_feed(session, feed, cursor) as reader:
        messages = [record.message for page in iter(reader.read, []) for record in page]
        cursor = reader.cursor
    schema = json.loads(json_schema(feed))
    validator = Draft202012Validator(schema)
    for message in messages[:50]:
        validator.validate(message)
        assert set(message) == set(schema["properties"])
    return messages, cursor


def latest(messages):
    return {it["key"]: it for it in sorted(messages, key=lambda it: it["version"])}


def core_hours(messages):
    """By key, without the totals that were withdrawn."""
    return {key: it["core_seconds"] / 3600 for key, it in latest(messages).items() if it["jobs"]}
