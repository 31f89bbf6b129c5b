"""CDS Hooks 2.0's rules for a response, written from the specification and not from our wire types."""

from uuid import UUID


def assert_nothing_empty(value):
    assert value not in (None, "", [], {})
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        assert_nothing_empty(item)


def assert_valid_card(card):
    assert_nothing_empty(card)
    assert len(card["summary"]) < 140
    assert card["indicator"] in ("info", "warning", "critical")
    assert card["source"]["label"]
    assert card["source"]["topic"].keys() >= {"system", "code"}
    UUID(card["uuid"])
    # Epic's rule for a topic.
    assert card["source"]["topic"]["code"].isalnum()
    assert all(reason.keys() >= {"system", "code", "display"} for reason in card.get("overrideReasons", []))
    # Epic takes only "any", and one action in a suggestion.
    assert card.get("selectionBehavior") == ("any" if "suggestions" in card else None)
    for suggestion in card.get("suggestions", []):
        UUID(suggestion["uuid"])
        [action] = suggestion["actions"]
        assert suggestion["label"] in action["description"]
        assert (action["type"], action["resource"]["status"]) == ("create", "draft")
