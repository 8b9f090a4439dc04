"""Which names of parameters, keys, headers and columns say that their value is a secret."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

# These read a name as lower-case words joined by `_`.
_ANYWHERE = "passw(?:or)?d|passphrase|passcode|sess(?:ion)?id|authori[sz]ation|credential|signature|email"
_ANY_WORD = (
    r"[a-z]*(?:token|secret|cookie|pwd|jwt)|(?:j|php|user|app)?sess(?:ion)?"
    r"|(?!i|head|ear|micro|smart|mega|saxo|xylo)[a-z]*phone|msisdn|cvv|cvc|card_?(?:no|num|number)"
    r"|(?:access|api|app|auth|client|license|private|secret|session|sess|sign|subscription|user)key"
)
# These have other meanings in front of another word: key_word, sign_in, mobile_app.
_LAST_WORD = "key|pass|pw|psw|sig|sign|hmac|auth|otp|pin|sid|csrf|xsrf|mail|mobile|tel"
_FILLER = "_?(?:id|no|num|number|addr|address|value|hash|code|confirm|confirmation|to|from)"
_SECRET = re.compile(
    rf"{_ANYWHERE}|(?:^|_)(?:(?:{_ANY_WORD})s?(?:{_FILLER})?(?:_|$)|(?:{_LAST_WORD})s?(?:{_FILLER})?$)"
)
_ABOUT_A_SECRET = re.compile(r"(?!cookie_).*_(?:type|count|model|duration|length|method|version)$")
# Under these a number says how many, though a text may be the things themselves.
_COUNTED = re.compile(
    r"(?<![a-z])(?:(?:[a-z]*token|session|key|cookie|signature|e?mail)s|(?:token|session)_(?:usage|limit|total|cnt))(?![a-z])"
)
# Every secret name holds one of these.
_STEMS = (
    "pass|pw|psw|sess|auth|credential|sig|mail|token|secret|cookie|jwt|phone|msisdn|key|hmac|otp|sid|srf|mobile|tel"
    "|pin|cvv|cvc|card|密码|口令|令牌|密钥|邮箱|身份证|手机|电话"
)
_CHINESE = re.compile("(?:密码|口令|令牌|密钥|邮箱|身份证|手机|电话)(?:号码?|地址)?$")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_LONGEST_NAME = 200


@dataclass(frozen=True)
class SecretNames:
    """The usual names, and the user's. Theirs match in any case and style, also as the last part of `user[name]`."""

    added: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()

    def __contains__(self, name: str) -> bool:
        name = name[-_LONGEST_NAME:]
        if not _spellings(name).isdisjoint(self._added):
            return True
        if self.is_kept(name):
            return False
        if _CHINESE.search(name):
            return True
        readings = [_words(_CAMEL_HUMP.sub("_", name)), _words(name)]
        return not _ABOUT_A_SECRET.match(readings[0]) and any(map(_SECRET.search, readings))

    def is_kept(self, name: str) -> bool:
        return not _spellings(name).isdisjoint(self._kept)

    def counts(self, name: str) -> bool:
        """Whether a small number under this name is a count, as in input_tokens, and so no secret."""
        rest, found = _COUNTED.subn("x", _words(_CAMEL_HUMP.sub("_", name)))
        return bool(found) and _spellings(name).isdisjoint(self._added) and not _SECRET.search(rest)

    @cached_property
    def stems(self) -> str:
        """A pattern for Polars that every secret name matches somewhere."""
        return "(?i:" + "|".join([_STEMS, *(r"[\W_]*".join(map(pl.escape_regex, name)) for name in self._added)]) + ")"

    @cached_property
    def _added(self) -> frozenset[str]:
        return frozenset(map(_bare, self.added)) - {""}

    @cached_property
    def _kept(self) -> frozenset[str]:
        return frozenset(map(_bare, self.kept)) - {""}


def _spellings(name: str) -> set[str]:
    return {_bare(name), _bare(re.split(r"[\[.]", name.rstrip("[]"))[-1])}


def _words(name: str) -> str:
    return "_".join(re.findall("[a-z]+", name.lower()))


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
