"""Recognising price fields by their column names."""

import functools
import re
import unicodedata
from collections.abc import Sequence

BAR_FIELDS = ("open", "high", "low", "close", "adj_close", "volume")
_ALIASES = {  # the best first
    "date": "date datetime timestamp opentime datadate tradedate tradingday dates day datum fecha "
    "data dtyyyymmdd gmttime localtime timeopen unix epoch ts time zeit 日期 日付 дата",
    "time": "time uhrzeit zeit hora heure",
    "ticker": "ticker symbol tic tickersymbol sym code tscode instrument pair asset stock security "
    "name 代码",
    "open": "open opening eroffnung erster ouverture apertura abertura otwarcie 开盘 始値",
    "high": "high highest hoch haut plushaut maximo maxima max najwyzszy 最高 高値",
    "low": "low lowest tief bas plusbas minimo minima min najnizszy 最低 安値",
    "close": "close closelast closing last schluss schlusskurs zuletzt cloture dernier cierre "
    "ultimo fechamento zamkniecie 收盘 終値 settle price kurs",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjclosing adjustedclosing "
    "adjusted adj",
    "volume": "volume vol volumen totalvolume sharestraded wolumen tickvolume tickvol "
    "成交量 出来高",
}
FIELDS = tuple(_ALIASES)
_MEANINGS = {field: aliases.split() for field, aliases in _ALIASES.items()}
_INITIALS = {"open": "o", "high": "h", "low": "l", "close": "c", "volume": "v", "date": "t"}
_DECORATION = {"price", "px", "usd", "usdt", "eur", "gbp", "jpy", "inr", "utc", "in", "shares"}
_AFFIX = r"(adj[ ._]?close|adjusted|open|high|low|close|volume)"


def find_fields(names: Sequence[str]) -> dict[str, list[int]]:
    """For each field, the columns that name it best: several, if each ticker has its own."""
    found = {}
    for field in FIELDS:
        ranks = {i: rank for i, name in enumerate(names) if (rank := _rank(name, field))}
        if ranks:
            best = min(ranks.values())
            found[field] = [i for i, rank in ranks.items() if rank == best]
    lowered = [name.lower() for name in names]
    if "close" not in found and set("ohlc") <= set(lowered):  # one letter alone is a ticker
        found |= {key: [lowered.index(c)] for key, c in _INITIALS.items() if c in lowered}
    return found


def split_affix(name: str) -> tuple[str, str] | None:
    """The field and the ticker in a name such as AAPL.Close, close_AAPL or ('Close', 'AAPL')."""
    name = name.strip("()'\" ")
    if match := re.fullmatch(rf"{_AFFIX}[\W_]+(.+)", name, re.IGNORECASE):
        field, ticker = match.groups()
    elif match := re.fullmatch(rf"(.+?)[\W_]+{_AFFIX}", name, re.IGNORECASE):
        ticker, field = match.groups()
    else:
        return None
    return ("adj_close" if field.lower().startswith("adj") else field.lower()), ticker


def same_name(first: str, second: str) -> bool:
    return first.strip().casefold() == second.strip().casefold()


def _rank(name: str, field: str) -> tuple[int, int] | None:
    aliases = _MEANINGS[field]
    matches = [(aliases.index(key), i) for i, key in enumerate(_keys(name)) if key in aliases]
    return min(matches, default=None)


@functools.lru_cache(maxsize=1 << 16)
def _keys(name: str) -> tuple[str, ...]:
    """The name's letters, and then those without units, brackets and numbering."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name[:80].lower()))
    if "%" in plain:
        return ()
    bare = re.sub(r"^\d+\.\s|(?<=.)[(\[].*?[)\]]", " ", plain)
    words, bare_words = (re.findall(r"[^\W_]+", text) for text in (plain, bare))
    kept = "".join(word for word in bare_words if word not in _DECORATION)
    return "".join(words), "".join(bare_words), kept, kept.removesuffix("price")
