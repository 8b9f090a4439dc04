import shutil

import pytest
from support.track import record

from zebralog import Store

SESSIONS = {
    "whole": ["/item/1", "/help", "/cart", "/order?done=1"],
    "no order": ["/", "/item/2", "/cart", "/order?done=0"],
    "out of order": ["/cart", "/item/1", "/item/2"],
    "no step": ["/"],
    "": ["/item/1", "/cart"],
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    lines = [
        record(session_id=session, url=f"http://shop.example.com{url}", time=f"2013-07-2{n + 1} 09:30:00", channel=url)
        for session, urls in SESSIONS.items()
        for n, url in enumerate(urls)
    ]
    folder = tmp_path_factory.mktemp("funnel")
    (folder / "track.log").write_text("".join(f"{line}\n" for line in reversed(lines)), "utf-8")
    Store(folder / "store").load(folder / "track.log", timezone="UTC")
    return folder / "store"


@pytest.fixture(autouse=True)
def _copy(loaded, store):
    shutil.copytree(loaded, store.path, dirs_exist_ok=True)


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
