"""Recognising price fields by their column names."""

import functools
import re
import unicodedata
from collections.abc import Sequence

PRICES = ("open", "high", "low", "close")
BAR_FIELDS = (*PRICES, "adj_close", "volume")
EVENTS = ("split", "dividend")
SKIP = "_"  # in the option `columns`
_DIVISORS = "ajexdi ajexm cfacpr dlycumfacpr"  # Compustat and CRSP divide their prices by these
_ALIASES = {  # the best first
    "date": "date datetime timestamp opentime datadate tradedate tradingday dates day datum fecha "
    "data dtyyyymmdd gmttime localtime timeopen unix epoch ts time zeit 日期 日付 дата",
    "time": "time uhrzeit zeit hora heure",
    "ticker": "ticker symbol tic tickersymbol sym code tscode instrument pair asset stock security "
    "name 代码 permno gvkey",
    "open": "open opening eroffnung erster ouverture apertura abertura otwarcie 开盘 始値 "
    "openprc prcod dlyopen",
    "high": "high highest hoch haut plushaut maximo maxima max najwyzszy 最高 高値 "
    "askhi prchd prchm dlyhigh",
    "low": "low lowest tief bas plusbas minimo minima min najnizszy 最低 安値 bidlo prcld prclm "
    "dlylow",
    "close": "close closelast closing last schluss schlusskurs zuletzt cloture dernier cierre "
    "ultimo fechamento zamkniecie 收盘 終値 settle price kurs prccd prccm dlyclose dlyprc",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjclosing adjustedclosing "
    "adjusted adj",
    "volume": "volume vol volumen totalvolume sharestraded wolumen tickvolume tickvol "
    "成交量 出来高 cshtrd cshtrm dlyvol",
    "adj_factor": f"{_DIVISORS} adjfactor adjustmentfactor cumadjfactor 复权因子",
    "split": "stocksplits stocksplit splitcoefficient splitratio splitfactor splits split",
    "dividend": "dividends dividend dividendamount divcash exdividend cashdividend divamt",
}
FIELDS = tuple(_ALIASES)
_MEANINGS = {field: aliases.split() for field, aliases in _ALIASES.items()}
_INITIALS = {"open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}
_DECORATION = {"price", "px", "usd", "usdt", "eur", "gbp", "jpy", "inr", "utc", "in", "shares"}
_AFFIX = r"(adj[ ._]?close|adjusted|open|high|low|close|volume|dividends?|(?:stock[ _])?splits?)"
_SIDES = ("mid", "bid", "ask")  # the best first
_OTHER_PRICES = {*_SIDES, "offer", "vwap", "wap", "twap", "average", "avg", "mean", "typical"}
_OTHER_PRICES |= {"last", "ltp", "settle", "prev", "previous", "pre", "adj", "adjusted"}
_OTHER_PRICES |= {"sma", "ema"}
_QUANTITIES = {"volume", "vol", "tickvol", "volumefrom", "volumeto", "quantity", "qty"}
_NOT_QUANTITIES = {"avg", "average", "buy", "sell", "bid", "ask", "change", "implied"}
_NOT_QUANTITIES |= {"deliverable"}
_NOT_QUANTITIES |= {"ma", "sma", "ema", "ratio", "realized", "realised", "put", "call", "short"}
_MONEY = {"usd", "usdt", "eur", "gbp", "jpy", "inr", "dollar", "quote", "currency", "volumeto"}


def find_fields(names: Sequence[str]) -> dict[str, list[int]]:
    """For each field, the columns that name it best: several, if each ticker has its own."""
    found = _best_named(names)
    if "close" not in found:
        found |= _one_side(names)
    lowered = [name.lower() for name in names]
    if "close" not in found and "prc" in lowered and found.keys() & {"ticker", *BAR_FIELDS}:
        found["close"] = [lowered.index("prc")]  # with no other field, it may be a ticker
    if "date" not in found and "t" in names and find_initials(names):
        found["date"] = [list(names).index("t")]
    return found


def find_initials(names: Sequence[str]) -> dict[str, int]:
    """O, H, L, C and V, which may be fields or tickers."""
    lowered = [name.lower() for name in names]
    found = {field: lowered.index(c) for field, c in _INITIALS.items() if c in lowered}
    return found if found.keys() >= set(PRICES) else {}


def is_date_name(name: str) -> bool:
    return bool(_rank(name, "date") or {"date", "dates", "datetime"} & set(_words(name)))


def is_other_price(name: str) -> bool:
    """A price that may lie within the bar, and is not its open."""
    return bool(_OTHER_PRICES & set(_words(name)))


def is_quantity_name(name: str) -> bool:
    words = set(_words(name))
    if "%" in name or words & _NOT_QUANTITIES or any(word[0].isdigit() for word in words):
        return False
    return bool(words & _QUANTITIES or _rank(name, "volume"))


def is_money_name(name: str) -> bool:
    return bool(_MONEY & set(_words(name))) or any(sign in name for sign in "$€£¥")


def is_divisor_name(name: str) -> bool:
    return name.lower() in _DIVISORS.split()


def marks_midpoints(names: Sequence[str]) -> bool:
    """CRSP gives the midpoint of bid and ask, with a minus sign, for a day without trades."""
    return bool({"prc", "dlyprc", "permno"} & {name.lower() for name in names})


def split_affix(name: str) -> tuple[str, str] | None:
    """The field and the ticker in a name such as AAPL.Close, close_AAPL or ('Close', 'AAPL')."""
    name = name.strip("()'\" ")
    if match := re.fullmatch(rf"{_AFFIX}[\W_]+(.+)", name, re.IGNORECASE):
        field, ticker = match.groups()
    elif match := re.fullmatch(rf"(.+?)[\W_]+{_AFFIX}", name, re.IGNORECASE):
        ticker, field = match.groups()
    else:
        return None
    return next(iter(find_fields([field])), field), ticker


def same_name(first: str, second: str) -> bool:
    return first.strip().casefold() == second.strip().casefold()


def _best_named(names: Sequence[str]) -> dict[str, list[int]]:
    found = {}
    for field in FIELDS:
        ranks = {i: rank for i, name in enumerate(names) if (rank := _rank(name, field))}
        if ranks:
            best = min(ranks.values())
            found[field] = [i for i, rank in ranks.items() if rank == best]
    return found


def _one_side(names: Sequence[str]) -> dict[str, list[int]]:
    """BidOpen, ask_close and the like are quotes of one instrument."""
    spelled = {initial: field for field, initial in _INITIALS.items()}
    for side in _SIDES:
        rests = [
            "".join(word for word in words if word != side) if side in words else ""
            for words in map(_words, names)
        ]
        if any(rests) and "close" in (found := _best_named([spelled.get(x, x) for x in rests])):
            others = {word for name in names for word in _words(name)} & set(_SIDES) - {side}
            closes = sum("close" in _words(name) for name in names)
            if closes <= 1 + len(others) and (others or closes <= 1):  # BID is a ticker too
                return {field: found[field] for field in BAR_FIELDS if field in found}
    return {}


@functools.lru_cache(maxsize=1 << 16)
def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:80]).lower()
    spaced = re.sub(r"\b(bid|ask|mid)(?=open|high|low|close)", r"\1 ", spaced)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced))


def _rank(name: str, field: str) -> tuple[int, int] | None:
    aliases, keys = _MEANINGS[field], _keys(name)
    matches = [(aliases.index(key), i) for i, key in enumerate(keys) if key in aliases]
    shortened = name.endswith(".") and not name.isupper() and keys and len(keys[0]) >= 3
    if shortened and field in BAR_FIELDS and any(alias.startswith(keys[0]) for alias in aliases):
        matches.append((len(aliases), 0))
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
