import json
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from ipaddress import ip_address, ip_network

import polars as pl
import pytest

from zebralog.core.errors import ZebraError
from zebralog.enrich.countries import country_code, country_name
from zebralog.enrich.geo import places
from zebralog.enrich.geo_files import describe
from zebralog.enrich.geo_records import mmdb_place, xdb_place
from zebralog.enrich.memo import Memo

NOWHERE = (None,) * 5
TSINGHUA = ("CN", "北京", "北京", None, "教育网")


def located(*addresses, databases=()):
    return places(pl.Series(addresses, dtype=pl.String), tuple(databases)).rows()


def xdb(network, text, structure=3):
    network, text = ip_network(network), text.encode()
    order = 1 if network.version == 6 else -1
    index = 256 + 512 * 1024 + len(text)
    header = struct.pack("<HHIIIH", structure, 1, 1735732800, index, index, network.version * (structure == 3))
    entry = network[0].packed[::order] + network[-1].packed[::order] + struct.pack("<HI", len(text), index - len(text))
    return header.ljust(index - len(text), b"\0") + text + entry


def test_the_bundled_data_places_public_ipv4():
    nowhere = ["10.1.2.3", "100.64.0.1", "192.0.2.1", "0.0.0.0", "255.255.255.255", "::1", "example.com", "1.2.3", None]
    assert located(*nowhere, "166.111.4.100") == [*[NOWHERE] * len(nowhere), TSINGHUA]
    assert located() == []


def test_every_bundled_country_has_a_code_and_every_province_one_spelling():
    data = describe(())[0].path.read_bytes()
    first, last = struct.unpack_from("<II", data, 8)
    spans = set(struct.iter_unpack("<8xHI", data[first : last + 14]))
    texts = [data[offset : offset + length].decode() for length, offset in spans]
    found = [xdb_place(text) for text in texts]
    assert [place.country for place in found] == [country_code(text.split("|")[0]) for text in texts]
    unplaced = {text.split("|")[0] for text, place in zip(texts, found, strict=True) if not place.country}
    assert unplaced == {"0", "欧洲", "亚太地区", "非洲地区", "北美地区"}
    assert len({place.province for place in found if place.country == "CN"} - {None}) == 34


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("中国|0|广东省|深圳市|电信", ("CN", "广东", "深圳", None, "电信")),
        ("中国|华南|广东省|深圳市|0", ("CN", "广东", "深圳", None, None)),
        ("中国|广东省|深圳市|电信", ("CN", "广东", "深圳", None, "电信")),
        ("中国|内蒙古自治区|0|0|CN", ("CN", "内蒙古", None, None, None)),
        ("中国|新疆维吾尔自治区|伊犁哈萨克自治州|移动|CN", ("CN", "新疆", "伊犁", None, "移动")),
        ("中国|0|0|移动|CN", ("CN", None, None, None, "移动")),
        ("United States|California|0|Example LLC|US", ("US", "California", None, None, "Example LLC")),
        ("英国|0|0|伦敦|BT", ("GB", None, "伦敦", None, "BT")),
        ("Reserved|Reserved|Reserved|0|0", NOWHERE),
        ("0|0|0|内网IP|内网IP", NOWHERE),
        ("", NOWHERE),
    ],
)
def test_xdb_records_of_every_age(text, place):
    assert xdb_place(text) == place


def test_flat_mmdb_records():
    assert mmdb_place({"country_code": "DE", "country": "Germany", "asn": "AS64500", "as_name": "Example"}) == (
        ("DE", None, None, 64500, "Example")
    )
    assert mmdb_place({"country_code": "DE", "state1": "Bavaria", "city": ""}) == ("DE", "Bavaria", None, None, None)


@pytest.mark.parametrize(("network", "structure"), [("1.2.3.0/24", 2), ("1.2.3.0/24", 3), ("240e:100::/32", 3)])
def test_an_xdb_covers_its_ranges_exactly(write, network, structure):
    file = write(xdb(network, "中国|浙江省|杭州市|电信|CN", structure), "own.xdb")
    first, last = ip_network(network)[0], ip_network(network)[-1]
    here = ("CN", "浙江", "杭州", None, "电信")
    assert located(*map(str, (first - 1, first, last, last + 1)), databases=[file]) == [NOWHERE, here, here, NOWHERE]
    assert located("166.111.4.100", databases=[file]) == [TSINGHUA if first.version == 6 else NOWHERE]
    own = describe((file,))[0]
    assert (own.name, own.kind, own.built) == ("own.xdb", f"IPv{first.version} xdb", date(2025, 1, 1))


def test_the_city_database_gives_the_places_of_its_source(shared):
    expected = {}
    for entry in json.loads((shared / "real/geo/GeoLite2-City-Test.json").read_bytes()):
        for network, record in entry.items():
            parts = (record.get("subdivisions", [None])[0], record.get("city"))
            place = (record.get("country", {}).get("iso_code"), *(part and part["names"]["en"] for part in parts))
            expected |= {str(ip_network(network, strict=False)[end]): place for end in (0, -1)}
    found = located(*expected, databases=[shared / "real/geo/GeoLite2-City-Test.mmdb"])
    assert [place[:3] for place in found] == list(expected.values())
    assert {ip_address(address).version for address in expected} == {4, 6}


def test_an_asn_database_adds_to_the_places(shared):
    asn, city = (shared / f"real/geo/GeoLite2-{kind}-Test.mmdb" for kind in ("ASN", "City"))
    telstra, tsinghua = located("1.128.0.1", "166.111.4.100", databases=[asn])
    assert (telstra[0], *telstra[3:], tsinghua) == ("AU", 1221, "Telstra Pty Ltd", TSINGHUA)
    assert located("89.160.20.112", databases=[city, asn]) == [
        ("SE", "Östergötland County", "Linköping", 29518, "Bredband2 AB")
    ]
    assert [file.kind for file in describe((asn,))] == ["ASN", "IPv4 xdb"]
    assert [file.kind for file in describe((asn, city))] == ["ASN", "city"]


@pytest.mark.parametrize("content", [b"", b"<html>" * 99, xdb("1.2.3.0/24", "a")[:-1]], ids=["empty", "page", "cut"])
def test_a_damaged_file_is_named(write, content):
    with pytest.raises(ZebraError, match=r"own\.db: .*damaged"):
        describe((write(content, "own.db"),))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ZebraError, match=r"gone\.mmdb: .*cannot be read"):
        located("1.2.3.4", databases=[tmp_path / "gone.mmdb"])


@pytest.mark.slow
def test_describing_imports_no_engine():
    code = (
        "import sys; from zebralog.enrich import countries, geo_files; geo_files.describe(());"
        "print({'polars', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_country_names():
    asked = [("DE", "en"), ("de", "zh"), ("DE", "pt-BR"), ("DE", "no such"), ("QQ", "en")]
    assert [country_name(*pair) for pair in asked] == ["Germany", "德国", "Alemanha", "Germany", "QQ"]


def test_a_memo_stays_right_across_threads_and_past_its_limit():
    memo = Memo(lambda keys: (keys * 2).to_frame("double"), limit=20)
    batches = [[start + 7, None, *range(start, start + 9)] for start in range(0, 200, 5)]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda batch: memo(pl.Series(batch))["double"].to_list(), batches))
    assert answers == [[key and key * 2 for key in batch] for batch in batches]
