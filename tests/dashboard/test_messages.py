"""Errors, reject reasons and notes, as pages word them. That none is missing is checked with the pages' other texts."""

import re

import pytest
from support.messages import VALUE, wordings

from zebralog.core.declaration import Translated
from zebralog.dashboard.language import Language

ENGLISH, CHINESE = Language("en"), Language("zh")


def test_each_message_gets_its_own_wording_with_all_its_values_and_no_option():
    for pattern, wording in wordings().items():
        values = {name: f"'{name}: and'" if quoted else f"<{name}>" for name, quoted in VALUE.findall(pattern)}
        message, english, chinese = (
            VALUE.sub(lambda value, values=values: values[value[1]], text)
            for text in (pattern, wording.get("en", pattern), wording["zh"])
        )
        assert (ENGLISH(message), CHINESE(message)) == (english, chinese)
        assert all(value in english and value in chinese for value in values.values() if value != "<COMMAND>"), pattern
        assert not re.search(r"(^|[ `])--?[a-z]", f"{english} {chinese}"), pattern


@pytest.mark.parametrize(
    ("message", "chinese"),
    [
        ("there is no web report 'column'", "没有名为 'column' 的 web 报表"),
        ("""cannot read the condition "it's: --since\"""", """无法识别筛选条件 "it's: --since\""""),
        (
            "web: there is no setting 'hots'; did you mean 'hosts'?",
            "web：没有名为 'hots' 的设置项；是否想写 'hosts'？",
        ),
        ("web: a cannot be split among slices: it reads no rows.", "web：a 无法按维度拆分，因为它不读取任何记录。"),
        ("web: x needs a and b, which the rules do not define.", "web：x 需要 a、b，但规则中没有定义。"),
        (
            "web: too little history to judge anything before 2025-03-07 00:00, "
            "or hits and bytes before 2025-03-10 08:00, but for silence.",
            "web：历史数据太少，无法判断 2025-03-07 00:00 之前的情况，"
            "以及 2025-03-10 08:00 之前的 hits、bytes（完全中断除外）。",
        ),
        (
            "shop is not watched: /a b/shop.toml: there is no key 'x'\n  fix: take it out",
            "shop 未受监测：/a b/shop.toml：没有名为 'x' 的键\n  解决办法：请删除它",
        ),
        ("see that the database is running there", "请确认数据库正在该地址运行"),
        (
            "see that the database is running there; if it is only slow, add ?read_timeout=SECONDS",
            "请确认数据库正在该地址运行；如果只是较慢，请加上 ?read_timeout=秒数",
        ),
        (
            "has no Zebra, and this is 1.0, so this machine loads alone",
            "没有安装 Zebra，而本机是 1.0，因此由本机单独导入",
        ),
        ("Something that {no} pattern fits", "Something that {no} pattern fits"),
        (Translated("Cats and dogs"), "Cats and dogs"),
    ],
)
def test_messages_within_messages(message, chinese):
    assert (ENGLISH(message), CHINESE(message)) == (message, chinese)


@pytest.mark.parametrize(
    "message",
    [
        "go on with that one, or give --source LABEL to load it from its start, as another table",
        "give --time-format '%d/%m/%y' or --time-format '%m/%d/%y' or --time-format '%y/%m/%d'",
        "give --timezone America/Chicago or --timezone Asia/Shanghai",
    ],
)
def test_a_remedy_that_is_made_of_parts_names_no_option(message):
    assert "--" not in ENGLISH(message) + CHINESE(message)
    assert " or " not in CHINESE(message)


def test_a_message_of_any_length_and_depth_is_shown():
    assert CHINESE("a: " * 100_000).startswith("a：a：")
