import pytest

from pipeline.errors import ConfigError
from pipeline.system.text import decode, guess_encoding

UNICODE = ["utf-8", "utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be"))]
ROWS = "date,ticker,close\n" + "2024-01-02,IBM,161.5\n" * 20_000


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", ["a,b\n1,2\n", "town: Köln\n", "日付,終値\n2024-01-04,12\n"])
def test_unicode_reads_without_a_warning(text, encoding, capsys):
    assert decode(text.encode(encoding)) == text
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "text", ["", "é", "a,b\n1,2\n\x1a", "OTTO\u2019s,1\n", "# coding: cp1251\né", "+ADw-"]
)
def test_utf8_is_never_taken_for_something_else(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize(
    "cell", ["€12", "12 €", "£12", "café", "25°", "España ¿", "Århus Tromsø", "città perché così"]
)
@pytest.mark.parametrize("form", ["a;b\n1;{}\n", "1;{0}\n" * 200, ROWS + "{}"], ids=len)
def test_windows_1252_needs_no_option(form, cell):
    text = form.format(cell)
    assert guess_encoding(text.encode("cp1252")) == "cp1252"
    assert decode(text.encode("cp1252")) == decode(text.encode()) == text


@pytest.mark.parametrize(("cell", "encoding"), [("Gdańsk Płock", "cp1250"), ("Şişli", "cp1254")])
def test_latin_letters_never_turn_into_another_script(cell, encoding):
    data = f"a;b\n1;{cell}\n".encode(encoding)
    assert guess_encoding(data) in ("cp1252", encoding)
    assert decode(data, encoding) == f"a;b\n1;{cell}\n"


def test_a_given_encoding_is_used_without_a_warning(capsys):
    assert decode(b"\xc2\xd2\xc1", "windows-1251") == "\u0412\u0422\u0411"
    assert decode(b"\xef\xbb\xbfa", "utf-8") == "a"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\nb\ncaf\xe9\n", "utf-8", "my.csv, line 3 is not utf-8"),
        (b"a", "klingon", "encoding must be .* not 'klingon'"),
        (b"a", "hex", "encoding must be .* not 'hex'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", None, "my.csv is not a text file"),
    ],
)
def test_mistakes_are_named(data, encoding, message):
    with pytest.raises(ConfigError, match=message):
        decode(data, encoding, "my.csv")
