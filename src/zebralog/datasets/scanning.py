"""The requests of `capture` and `web` as one list, with what a scan for scrapers needs to know of each."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from zebralog.core.model import SavedRules
from zebralog.core.settings import Settings
from zebralog.core.sqltext import identifier, literal
from zebralog.datasets.web.settings import WebSettings

SCANNED = {"capture": "stored", "web": "main"}  # with the schema of the view that is read
FORWARDING = "web"  # it has X-Forwarded-For
# Wider than a page view: a scraper that is redirected, or sends HEAD, is still at work.
_ASKS_FOR_PAGE = "coalesce(invalid_reason IN ('redirect', 'other method', 'range', 'no content'), true)"
_SAME_REQUEST = "hash(ip, epoch_ms(time) // 1000, method, path)"
_LOGIN = r"(?i)(?:[/_.-]|/do|/user)(?:log[_-]?[io]n|sign[_-]?in|j_security)(?:[_-]?check)?(?:\.\w+)?/?$"
# Only a 401 counts here: scripts in pages ask these too, and OAuth answers 400 to a device that waits for its user.
_MAY_BE_LOGIN = (
    r"(?i)/(?:sessions?|o?auth|authenticat(?:e|ion)|(?:auth|login|sign[_-]?in)/(?:local|password|email)"
    r"|(?:(?:access|auth)[_-]?)?tokens?|(?:api-)?token-auth|jwt(?:/create)?|xmlrpc\.php)(?:\.json)?/?$"
)
# Each counts once, however many paths have it, so that the owner of a phpMyAdmin is no prober.
_WEAKNESSES = r"""(?i)/(
    \.(?:env|git|svn|hg|aws|ssh|docker|kube|vscode|idea|npmrc|htpasswd|htaccess|bash_history|DS_Store)
    |wp-(?:login|config)|wp-admin/(?:install|setup-config)|xmlrpc\.php|wlwmanifest\.xml|administrator
    |php-?my-?admin|pma|myadmin|mysql-?admin|dbadmin|sqlmanager|websql|adminer|phpinfo|phpunit|_ignition|_profiler
    |cgi-bin|boaform|HNAP1|GponForm|actuator|jmx-console|manager/html|solr/admin|server-status|autodiscover|WEB-INF
    |etc/passwd|win\.ini|web\.config|id_rsa|docker-compose\.ya?ml|(?:shell|cmd|c99|r57|wso|alfa)\.(?:php|jsp|aspx?)
    |(?:backup|dump|db|database|www|wwwroot)\.(?:sql|zip|rar|tar|bak)
    )\b"""


class Chosen(NamedTuple):
    """SQL from the settings, or "" for the dataset's own."""

    is_key: str
    route: str
    has_rows: bool


def requests_sql(settings: Settings, rules: SavedRules, where: str, chosen: Mapping[str, Chosen]) -> str:
    defined, capture, web = json.loads(rules.json), chosen["capture"], chosen["web"]
    suffixes = "|".join(map(re.escape, settings.section(WebSettings).static_suffixes))
    is_static = f"regexp_extract(path, {literal(f'(?i)[.](?:{suffixes})(?:;[^/]*)?$')}) != ''" if suffixes else "false"
    # Before there are rules, a capture is no more than a line of a web log.
    is_read = f"CASE WHEN rules_version = 0 THEN NOT ({is_static}) ELSE rule IS NOT NULL END"
    fields = [name for name, kind in defined.get("fields", {}).items() if kind.removesuffix("[]") in ("text", "date")]
    read = ", ".join(map(identifier, fields))
    any_read = " OR ".join(f"{identifier(name)} IS NOT NULL" for name in fields)
    route = f"CASE WHEN {any_read} THEN hash({read}) ELSE hash(url) END" if fields else "hash(url)"
    # Where browsers are known to get a cookie, a referrer does not make up for the lack of one.
    referrer = "NULL::VARCHAR" if defined.get("cookies", {}).get("session_id") else "referrer"
    captures = f"""
        SELECT ip, epoch_ms(time) AS ms, line_number, {capture.is_key or is_read} AS is_key,
            {is_static} AS is_asset, session_id AS cookie, user_agent, {referrer} AS referrer, url,
            {capture.route or route} AS route, rule IS NOT NULL AS is_search
        FROM stored.capture WHERE {where}"""
    captured = f"SELECT {_SAME_REQUEST} AS captured FROM stored.capture WHERE {where}"
    once = f"ANTI JOIN ({captured}) ON captured = {_SAME_REQUEST}" if capture.has_rows else ""
    return f"""{captures} UNION ALL
        SELECT ip, epoch_ms(time), line_number, {web.is_key or _ASKS_FOR_PAGE}, is_static, NULL,
            user_agent, referrer, url, {web.route or "hash(url)"}, false
        FROM (FROM web WHERE {where}) {once}"""


def attempts_sql(where: str, is_failed_login: str) -> str:
    """The requests that bear on abuse. Captures have no status, so all are of `web`."""
    is_login = f"regexp_extract(path, {literal(_LOGIN)}) != ''"
    may_be_login = f"regexp_extract(path, {literal(_MAY_BE_LOGIN)}) != ''"
    # WordPress answers a wrong password with its form again.
    is_refused = f"""CASE WHEN method = 'POST'
        THEN ({is_login} AND status IN (400, 401, 403, 422, 429)) OR ({may_be_login} AND status = 401)
            OR (status = 200 AND suffix(url, '/wp-login.php'))
        ELSE {is_login} AND status = 401 END OR (status = 401 AND "user" IS NOT NULL)"""
    # A broken link or image has the referrer of the page that holds it.
    is_guess = "NOT is_static AND (referrer IS NULL OR (suffix(referrer, url) AND url != '/'))"
    weakness = f"nullif(lower(regexp_extract(path, {literal(''.join(_WEAKNESSES.split()))}, 1)), '')"
    return f"""
        SELECT ip, epoch_ms(time) AS ms, coalesce({is_failed_login or is_refused}, false) AS is_failed_login,
            method = 'POST' AND status < 400 AND ({is_login} OR {may_be_login}) AND NOT is_failed_login AS is_login,
            CASE WHEN status IN (404, 444) AND {is_guess} THEN hash(path) END AS missing,
            CASE WHEN status BETWEEN 400 AND 499 THEN {weakness} END AS weakness,
            CASE WHEN bot_category = 'search' THEN bot_verified END AS is_verified
        FROM web
        WHERE {where} AND (status >= 400 OR method = 'POST' OR is_bot OR {is_failed_login or "false"})"""
