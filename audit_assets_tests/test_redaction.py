import pytest

from audit_assets.redaction import JOURNAL_URL, redact


@pytest.mark.parametrize(
    ("text", "url", "shown"),
    [
        ("postgresql://app:hunter2@db is down", "", "postgresql://app:***@db is down"),
        ("GET /x?api_key=abc&page=2", "", "GET /x?api_key=***&page=2"),
        ('refused "hun@ter2"', "postgresql://app:hun%40ter2@db", 'refused "***"'),
        ("bad port a/b c", "postgresql://app:a/b c@db", "bad port ***"),
        ("bad key k;3 y", "postgresql://db/x?sslpassword=k;3 y&a=b", "bad key ***"),
        ("1 row failed", "postgresql://app:1@db", "1 row failed"),
    ],
)
def test_secrets_are_hidden_and_the_rest_is_kept(text, url, shown):
    assert redact(text, url) == shown


@pytest.mark.parametrize(
    ("text", "url", "shown"),
    [
        ('invalid token "%z"', "postgresql://app:%z@db", 'invalid token "***"'),
        ("no target mysql://me:a/b c@d@db/x", "", "no target mysql://***@db/x"),
        ("host=db SSLPASSWORD=a&b;c port=1", "", "host=db SSLPASSWORD=*** port=1"),
        ("x://me:a token=b@c d", "", "x://*** d"),
    ],
)
def test_strict_hides_short_passwords_and_those_of_malformed_urls(text, url, shown):
    assert redact(text, url, strict=True) == shown


def test_the_environments_passwords_are_hidden_without_being_named(monkeypatch):
    monkeypatch.setenv(JOURNAL_URL, "postgresql://app:hunter2@db")
    assert redact("hunter2, not hunter22") == "***, not hunter22"
