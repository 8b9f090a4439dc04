import pytest
from support.stores import prepared
from support.track import record

pytestmark = pytest.mark.usefixtures("loaded")

SESSIONS = {
    "whole": ["/item/1", "/help", "/cart", "/order?done=1"],
    "no order": ["/", "/item/2", "/cart", "/order?done=0"],
    "out of order": ["/cart", "/item/1", "/item/2"],
    "no step": ["/"],
    "": ["/item/1", "/cart"],
}


@prepared
def loaded(store, write):
    lines = [
        record(session_id=session, url=f"http://shop.example.com{url}", time=f"2013-07-2{n + 1} 09:30:00", channel=url)
        for session, urls in SESSIONS.items()
        for n, url in enumerate(urls)
    ]
    store.load(write(lines[::-1]))


@pytest.mark.parametrize(
    ("steps", "options", "sessions"),
    [
        (["/item/*", "/cart", "/order?done=1"], [], [3, 2, 1]),
        (["/item/*", "/item/*"], [], [3, 1]),
        (["http://shop.example.com/cart", "/order"], [], [3, 2]),
        (["/item_1", "/cart"], [], [0, 0]),
        (["/item/*", "/cart"], ["--where", "channel=/"], [1, 1]),
        (["/item/*", "/cart"], ["--until", "2013-07-22"], [3, 2]),
    ],
)
def test_sessions_take_the_steps_in_order(zebra, steps, options, sessions):
    found = zebra("report", "track", "funnel", *(f"--step={step}" for step in steps), *options, "-o", "json").json
    assert [(row["page"], row["sessions"]) for row in found] == list(zip(steps, sessions, strict=True))


def test_steps_can_be_saved(store, zebra):
    assert "under [track]" in zebra("report", "track", "funnel").err
    store.folder.settings_file.write_text('[track]\nfunnel = ["/item/*", "/cart", "/order?done=1"]')
    last = zebra("report", "track", "funnel", "-o", "json").json[-1]
    assert (last["share_of_first"], last["share_of_previous"]) == (pytest.approx(1 / 3), 0.5)
