"""Saved views: what is refused, and what a backup and `forget` do with them."""

import pytest
from support.http_client import client_of
from support.logs import web_line

from zebralog import Store
from zebralog.store.saved_views import save_view, saved_views

pytestmark = pytest.mark.slow

KEPT = {
    "neighbour": "/web?where=ip=192.0.2.70",
    "none so far": "/web?where=status=503",
    "shared page": "/web?where=path=/a",
    "gone dataset": "/nothing?where=a=b",
}
THEIRS = {
    "by address": "/web?where=ip=192.0.2.7",
    "left out": "/web?where=status=200&where=ip!=192.0.2.7",
    "what 192.0.2.7 did": "/web",
    "in a URL": "/web?where=url~from%3D192.0.2.7",
    "one of two": "/web?where=!(ip=192.0.2.7 %26 status=200)",
    "their visit": "/web?where=exit_path~KESTREL",
    "their page": "/web?where=path~KESTREL",
}


def test_forgetting_deletes_a_persons_views_from_the_store_and_from_its_backup(store, write, tmp_path):
    lines = [web_line(ip="192.0.2.7"), web_line(ip="192.0.2.70")]
    lines.append(web_line("/people/kestrel", ip="192.0.2.7", agent="Mozilla/5.0 (X11; Linux x86_64) Firefox/120.0"))
    store.load(write(lines))
    for name, address in (KEPT | THEIRS).items():
        save_view(store.folder, name, address)
    store.backup(tmp_path / "backup")
    backup = Store(tmp_path / "backup")
    store.forget("ip=192.0.2.7", dry_run=True)
    assert saved_views(store.folder) == saved_views(backup.folder) == KEPT | THEIRS
    store.forget("ip=192.0.2.7")
    backup.forget_as_in(store.path)
    for each in (store, backup):
        assert saved_views(each.folder) == KEPT
        left = each.folder.state_file.read_bytes().replace(b"192.0.2.70", b"")
        assert b"192.0.2.7" not in left
        assert b"KESTREL" not in left


def test_only_a_sound_view_from_this_site_is_saved(store, write):
    store.load(write([web_line()]))
    form = {"name": "a", "address": "/web?since=24h"}
    addresses = (
        "//127.0.0.1/web",
        "javascript:1",
        "/web?since=soon",
        "/web?where=no=1",
        f"/web?where=url={'a' * 20000}",
    )
    with client_of(store) as client:
        for change in ({"name": " "}, {"name": "a" * 101}, *({"address": each} for each in addresses)):
            assert client.post("/saved-views", data=form | change).status_code in (400, 404)
        assert saved_views(store.folder) == {}
        assert [client.post("/saved-views", data=form).status_code for _ in range(2)] == [303, 303]
        for path in ("/saved-views", "/saved-views/delete"):
            assert client.post(path, data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        save_view(store.folder, "old", "/nothing")
        assert "Last 24 hours" in client.get("/saved-views").text
    assert saved_views(store.folder) == {"a": "/web?since=24h", "old": "/nothing"}
