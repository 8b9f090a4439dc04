"""Whatever a page can say, it can say in Chinese."""

import re
import tomllib
from pathlib import Path

from support.messages import untranslated_messages

from zebralog import dashboard
from zebralog.dashboard.language import Language
from zebralog.dashboard.layout import layout_of
from zebralog.datasets import built_in, built_in_names


def test_every_english_text_has_a_chinese_one():
    folder = Path(dashboard.__file__).parent
    english, chinese = (tomllib.loads((folder / f"words/{code}.toml").read_text("utf-8")) for code in ("en", "zh"))
    files = [*folder.glob("templates/*"), *folder.glob("*.py"), *folder.parent.glob("server/*.py")]
    call = re.compile(r"""\b(?:_|language)\((?:[\w.]+ or )?(['"])(.+?)\1""")
    texts = {text for file in files for _, text in call.findall(file.read_text("utf-8"))}
    assert {"Raw rows", "(unknown)"} < texts
    for dataset in map(built_in, built_in_names()):
        layout, words = layout_of(dataset), Language("zh", [dataset])
        texts |= {measure.help for measure in dataset.measures.values()}
        texts |= {dataset.reports[panel.report].if_empty for panel in layout.panels.values()} - {"", None}
        assert [name for name in (*dataset.measures, *layout.columns) if words.name(name) == name] == []
        assert [name for name in layout.panels if words.name(name, "panels") == name] == []
    texts = {text for text in texts if not getattr(text, "zh", None)}
    assert texts - chinese["text"].keys() == set()
    assert untranslated_messages() == {}, "give each its Chinese in dashboard/words/messages.toml"
    assert all(set(re.findall("{.*?}", en)) == set(re.findall("{.*?}", zh)) for en, zh in chinese["text"].items())
    assert {kind: set(words) for kind, words in english.items()} == {kind: set(chinese[kind]) for kind in english}
