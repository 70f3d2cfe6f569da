import gzip

import pytest

from audit_assets.ingest.formats.text import BLOCK

UTF8 = "id,city\n1,São Paulo\n".encode()
FILLER = b"1,Recife\n" * 60_000


@pytest.mark.parametrize(
    "text",
    [
        "São Paulo, 5 €",
        "AÇÃO “é” nº 1 – d’Ávila",
        "Müller £5 ½ m² 20°C",
        "À vista",
        "JoÃo ConceiÇÃo",
        "JOSé GONçALVES",
        "Água 5 µg",
        *("PREÇO", "SERVIÇOS", "MARÇO", "ALMOÇO", "AÇO", "BALANÇO", "1º andar"),
        "Bob’s don’t",
        *("café", "Luís", "Niterói", "“gift” Zoë", "NESCAFÉ® solúvel"),
    ],
)
def test_windows_1252_is_read_exactly(read, text):
    result = read(f"id;note\n1;{text}\n".encode("cp1252"), "note text")
    assert (result.values, result.report.conventions["encoding"]) == ([text], "cp1252")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp850", "São Paulo"),
        ("cp850", "Maceió"),
        ("cp850", "SÃO PAULO"),
        ("cp850", "Maringá"),
        ("cp850", "NÃO"),
        ("cp850", "Água Boa"),
        ("cp850", "BRASÍLIA"),
        *(("cp850", text) for text in ("JOÃO", "AVIÃO", "PADRÃO", "ANTÔNIO", "Nº 1", "20°C")),
        *(("mac-roman", text) for text in ("PARANÁ", "LIMÕES", "1ª via", "Müller")),
        ("mac-roman", "São Paulo"),
        ("mac-roman", "Vitória"),
        ("cp1251", "Москва"),
        ("cp1250", "Łódź"),
        ("shift-jis", "東京都"),
        ("gbk", "北京市"),
        ("cp1253", "Αθήνα"),
    ],
)
def test_a_declared_encoding_is_used(read, encoding, text):
    result = read(f"id,city\n1,{text}\n".encode(encoding), "city text", encoding=encoding)
    assert result.values == [text]


@pytest.mark.parametrize(
    ("saved_as", "declared", "recorded"),
    [
        ("utf-8", None, "utf-8"),
        ("utf-8-sig", None, "utf-8"),
        ("utf-16", None, "utf-16"),
        ("utf-16-le", None, "utf-16-le"),
        ("utf-16-be", "utf-16", "utf-16-be"),
        ("utf-32", None, "utf-32"),
        ("cp1252", None, "cp1252"),
        ("cp1252", "latin-1", "iso8859-1"),
        ("utf-8", "cp1252", "utf-8"),
        ("utf-16", "cp850", "utf-16"),
        ("utf-7", "utf-7", "utf-7"),
    ],
)
def test_the_batch_records_the_encoding_that_was_used(read, saved_as, declared, recorded):
    result = read(UTF8.decode().encode(saved_as), "city text", encoding=declared)
    assert (result.values, result.report.conventions["encoding"]) == (["São Paulo"], recorded)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK + 50])
def test_an_accent_far_into_a_file_decides_its_encoding(read, pack, encoding, offset):
    start = b"id,city\n" + FILLER[: (offset - 20) // 9 * 9] + b"2,"
    last = "x" * (offset - len(start)) + "ó"
    assert read(pack(start + last.encode(encoding)), "city text").values[-1] == last


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("city", ["Natal", "Maceió"])
@pytest.mark.parametrize("form", ["BMI,city\n1,{}\n", "id,city\n1,{}\n\x1a"])
def test_text_that_resembles_a_binary_format_is_read(read, form, city, encoding):
    assert read(form.format(city).encode(encoding), "city text").values == [city]


@pytest.mark.parametrize("bad", [b"Macei\xf3\n", b"\xed\xa0\x80\n", b"\xc0\xaf\n", b"Macei\xc3"])
def test_bytes_that_are_not_of_the_encoding_are_refused_with_their_line(refusal, bad):
    message = refusal(UTF8 + FILLER + b"2," + bad, "city text")
    assert "line 60003: it is not valid utf-8" in message
    assert "format.encoding" in message


@pytest.mark.parametrize(
    ("name", "content", "declared", "problem"),
    [
        ("a.csv", b"id,city\r1,\x81gua\r", None, "line 2: it is not valid cp1252"),
        ("a.csv", b"id,city\n1,Macei\xf3\n", "utf-8", "line 2: it is not valid utf-8"),
        ("a.csv", b"id,city\n1,Macei\xf3\n", "utf-16", "it is not valid utf-16"),
        ("a.csv", b"id,city\n1,\xf3a\xdc\xdca\n", "utf-16", "line 1: it is not valid utf-16"),
        ("a.json", b'[\n{"city": "Macei\xf3"}]', "utf-8", "line 2: it is not valid utf-8"),
        ("a.csv", b"id,city\n" + FILLER + b'2,"a\0"\n', None, "line 60002: it holds a NUL"),
    ],
    ids=["undefined byte", "not as declared", "no UTF-16", "half a pair", "JSON", "late NUL"],
)
def test_undecodable_text_is_refused_by_naming_the_setting(
    refusal, name, content, declared, problem
):
    message = refusal(content, "city text", name, encoding=declared)
    assert problem in message
    assert "format.encoding" in message


def test_a_declared_code_page_is_used_where_only_the_start_is_valid_utf8(read):
    content = "id,city\n1,NESCAFÉ®\n".encode("cp1252") + FILLER + b"2,Macei\xf3\n"
    values = read(content, "city text", encoding="cp1252").values
    assert (values[0], values[-1]) == ("NESCAFÉ®", "Maceió")


def test_a_mix_of_two_encodings_is_refused_where_utf_8_is_declared(refusal):
    mixed = UTF8 + "2,Maceió\n".encode("cp1252") * 20
    assert "line 3: it is not valid utf-8" in refusal(mixed, "city text", encoding="utf-8")
