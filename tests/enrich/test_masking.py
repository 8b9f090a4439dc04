"""The masker alone: what is a secret, and what is not."""

import json
import random
import re
from base64 import urlsafe_b64encode
from urllib.parse import quote

import polars as pl
import pytest

from zebralog.core.secret_names import SecretNames
from zebralog.enrich.masking import Masker

MASKER = Masker(bytes(32))
SECRET_NAMES = """password passwd pwd pass new_password password2 password_confirmation token access_token
    csrfmiddlewaretoken refresh_token client_secret key api_key apikey aws_access_key_id x_amz_signature
    x_amz_credential sig sign session session_id jsessionid phpsessid sid cookie set_cookie authorization auth phone
    phone_number telephone mobile mobile_no tel mail email e_mail email_address user_email"""
ORDINARY_NAMES = """id page keyword key_word monkey author topic_id q design passenger compass hotel signal sign_in
    keyboard iphone headphones secretary tokenizer possession utm_source token_type order_id side code lang"""
RANDOM, UUID = "9fceb02d" * 4, "123e4567-e89b-12d3-a456-426614174000"
ORDINARY_VALUES = ["2", "19004", "logo@2x.png", "vue@3.2.min.js", "13800138000", "a-b_c", "%E5%8C%97", "12:30"]


def masked(text, masker=MASKER):
    return masker.masked(pl.Series([text])).item()


def starred(text, masker=MASKER):
    return re.sub("~[0-9a-f]{16}", "*", masked(text, masker))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/in;jsessionid=S?password=a b;c&page=2#top", "/in;jsessionid=*?password=*&page=2#top"),
        ("/a?PaSsWoRd=S&%70wd=S&token=&amp;sig=S", "/a?PaSsWoRd=*&%70wd=*&token=&amp;sig=*"),
        ("/a?password=a%26b%3Dc&page=2", "/a?password=*&page=2"),
        ("/cb#access_token=S&state=1", "/cb#access_token=*&state=1"),
        ("GET /a?token=S HTTP/1.1", "GET /a?token=* HTTP/1.1"),
        ("https://ops:p@ss@example.com/a", "https://*@example.com/a"),
        ("ops:S@example.com/a", "*@example.com/a"),
        ("/u/mei.lin+a@163.com/x?to=mailto:b@example.org", "/u/*/x?to=mailto:*"),
        ("/avatars/a@example.com.png", "/avatars/*.png"),
        ("lang=en; SID=S; theme=dark", "lang=en; SID=*; theme=dark"),
        ("Host: a\r\nCookie: a=S; b=S\r\nAccept: b", "Host: a\r\nCookie: *\r\nAccept: b"),
        ("Bearer S", "Bearer *"),
        (f"/accounts/reset/MQ/cgv2xk-{RANDOM}/?next=/a", "/accounts/reset/MQ/*/?next=/a"),
        (f"GET /Reset-Password/{UUID}/{RANDOM} HTTP/1.1", "GET /Reset-Password/*/* HTTP/1.1"),
        (f"/login?next=%2Finvitations%2F{RANDOM}&page=2", "/login?next=%2Finvitations%2F*&page=2"),
        (f"/callback?code=4%2F0{RANDOM}&state=7", "/callback?code=*&state=7"),
        (
            f"/resetPassword?t={RANDOM}&lang=en&next=/account/settings/profile",
            "/resetPassword?t=*&lang=en&next=/account/settings/profile",
        ),
        (f"/api/key/{RANDOM}", "/api/key/*"),
        (f"/cas?ticket=ST-1-{RANDOM}", "/cas?ticket=*"),
        (f"pushed with ghp_{RANDOM}.", "pushed with *."),
        (f"sk-{RANDOM}", "*"),
        (f"/bot123456789:AA{RANDOM}/getMe", "/*/getMe"),
        ("/go/eyJhbGci.eyJzdWIi.c2ln/next", "/go/*/next"),
        ('{"pwd": "a\\"b", "phone": 138, "id": 7, "token": null}', '{"pwd": "*", "phone": *, "id": 7, "token": null}'),
        ('{"cookie": ["a]", {"b": 1}], "id": 7, "token": "cut', '{"cookie": *, "id": 7, "token": "*'),
        (r'{"body": "{\"pwd\":\"a&b\",\"id\":7}"}', r'{"body": "{\"pwd\":\"*\",\"id\":7}"}'),
        (r"{\x22pwd\x22:\x22S\x22}", r"{\x22pwd\x22:\x22*\x22}"),
        ("<a><password>S S</password><id>7</id></a>", "<a><password>*</password><id>7</id></a>"),
        ('name="password"\r\n\r\nS S\r\n--b', 'name="password"\r\n\r\n*\r\n--b'),
    ],
)
def test_secrets(text, expected):
    assert starred(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("/logo@2x.png", "/icon@1.5x.abcdef.webp", "/lib@18.2.0/a.js", "/pkg@latest.js", "/@mei.lin/posts"),
        *("https://token.example.com:8443/session/new", "http://auth:8080/", "/wiki/Cookie:Policy", "/?q=password"),
        *("/order/confirm/2050820250312001", "/reset/how-to-reset-an-iphone-15-pro", "/shop?code=SUMMER2025"),
        *(f"/css/reset/{RANDOM}.css", f"/orders/{UUID}/confirm", f"/commit/{RANDOM}", f"/task-{RANDOM}"),
        *(f"/{word}/{UUID}" for word in ("presets", "tokenizers", "magic-cards", "confirmed-orders", "verified")),
        *("/password/forgottenPasswordForm", "/reset/galaxy-s23-ultra-5g-guide", f"/invite/7/team/{UUID}"),
        *("https://maps.example.com/place/@39.9,116.4,12z", "/100%", "/\\", "/%u4e2d%ud800%ff"),
    ],
)
def test_ordinary_text(text):
    assert masked(text) == text


def styled(pick, name):
    words = name.split("_")
    camel = words[0] + "".join(word.title() for word in words[1:])
    name = pick.choice([name, name.upper(), camel, "-".join(word.title() for word in words)])
    return pick.choice([name, name, f"user[{name}]", f"form.{name}"])


def planted(pick, depth):
    """A text, and the same with `SECRET` in the place of each secret."""
    pairs = []
    for _ in range(pick.randint(1, 4)):
        name, secret = styled(pick, pick.choice(ORDINARY_NAMES.split())), f"z{pick.getrandbits(40):x}"
        kind = pick.randrange(5 if depth else 4)
        if kind == 0:
            pairs.append(
                (styled(pick, pick.choice(SECRET_NAMES.split())), secret + pick.choice(["", "/+=", " &北"]), "SECRET")
            )
        elif kind == 1:
            pairs.append((name, f"{secret}@example.com", "SECRET"))
        elif kind == 2:
            pairs.append((name, f"ftp://ops:{secret}@example.com/a", "ftp://SECRET@example.com/a"))
        elif kind == 3:
            pairs.append((name, *[pick.choice(ORDINARY_VALUES)] * 2))
        else:
            pairs.append((name, *planted(pick, depth - 1)))
    if pick.random() < 0.3:
        return [json.dumps({pair[0] + str(at): pair[side] for at, pair in enumerate(pairs)}) for side in (1, 2)]
    return ["/p?" + "&".join(f"{quote(pair[0])}={quote(pair[side], safe='')}" for pair in pairs) for side in (1, 2)]


@pytest.mark.parametrize("seed", range(5))
def test_planted_secrets_go_and_all_else_stays(seed):
    pick = random.Random(seed)
    texts, expected = zip(*(planted(pick, 2) for _ in range(400)), strict=True)
    found = MASKER.masked(pl.Series(texts))
    assert found.str.replace_all("~[0-9a-f]{16}", "SECRET").to_list() == list(expected)
    assert MASKER.masked(found).equals(found)


def test_equal_secrets_can_be_counted_within_a_store():
    assert masked("?pwd=a%2Fb")[-16:] == masked("?token=a/b")[-16:] != masked("?token=a/c")[-16:]
    assert masked("?pwd=a") != masked("?pwd=a", Masker(b"another"))


def test_added_and_kept_names():
    masker = Masker(bytes(32), SecretNames(added=("card_no", "密码"), kept=("sort_key",)))
    text = "/?cardNo={0}&pay[CARD-NO]={0}&%E5%AF%86%E7%A0%81={0}&sortKey=price&key={0}"
    assert starred(text.format("S"), masker) == text.format("*")


@pytest.mark.parametrize("size", [15, 16, 32])
def test_tokens_as_frameworks_make_them(size):
    pick = random.Random(size)
    tokens = [urlsafe_b64encode(pick.randbytes(size)).decode().rstrip("=") for _ in range(500)]
    assert {starred(f"/password_resets/{token}/edit") for token in tokens} == {"/password_resets/*/edit"}


def test_a_kept_name_keeps_the_ids_after_it():
    text = f"/token/{RANDOM}?code={RANDOM}"
    assert masked(text, Masker(bytes(32), SecretNames(kept=("token", "code")))) == text


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical(pl.Categories.random())])
def test_columns(dtype):
    values = pl.Series(["plain", None, "?pwd=S", "plain"], dtype=dtype)
    found = (MASKER.column(values.alias(name)).cast(pl.String) for name in ("note", "apiKey"))
    note, key = (each.str.replace("~[0-9a-f]{16}", "*").to_list() for each in found)
    assert (note, key) == (["plain", None, "?pwd=*", "plain"], ["*", None, "*", "*"])


@pytest.mark.parametrize(
    "piece", ["a", "a@", "a:b=", "%25", "key", "&key=", '"key":[', "://", "\\", "a.", "key ", "&a", "%41", "/reset"]
)
def test_long_repeats_end(piece):
    assert starred(f"?pwd=S&@{piece * 20_000}").startswith("?pwd=*&")
