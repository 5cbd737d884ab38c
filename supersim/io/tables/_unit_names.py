"""Units as tables spell them.

pint knows too many short words ('n', 'A', 'a', 'ca') to be asked whether something is a unit, and
is slow to load. So units are recognised from this list, and pint only converts between them.
"""

import re
import unicodedata

from supersim.core.units import data_unit
from supersim.io.tables._names import BRACKETS, degrees_axis, hemisphere_in_name, words

_AS_WRITTEN = (
    "mg g kg Mg t dt lb oz nm um mm cm dm m km ft mi ha acre uL ml mL L ms s min h day "
    "K J kJ MJ kcal W kW Pa hPa kPa mbar bar mol mmol umol ppm V mV Hz kHz dB mph knot degC degF "
    "percent degree individual inch tonne short_ton ug uS mS week month year"
)
_SPELLINGS = {
    "g": "gr gm gms gram grams gramme grammes",
    "kg": "kilogram kilograms kgs",
    "t": "tonnes",
    "lb": "lbs pound pounds",
    "oz": "ounce ounces",
    "m": "metre metres meter meters",
    "km": "kilometre kilometres kilometer kilometers",
    "mm": "millimetres millimeters",
    "cm": "centimetres centimeters",
    "inch": "in inches",
    "ft": "foot feet",
    "mi": "mile miles",
    "ha": "hectare hectares",
    "acre": "ac acres",
    "L": "l litre litres liter liters",
    "s": "sec secs second seconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "day": "d days",
    "week": "wk weeks",
    "month": "months",
    "year": "yr yrs years",
    "K": "kelvin",
    "V": "volts",
    "knot": "knots",
    "degC": "°c degc celsius degreec degreesc degreescelsius",
    "degF": "°f degf fahrenheit degreesf",
    "degree": "° deg degrees degreesnorth degreeseast",
    "percent": "% pct",
    "individual": "ind inds indiv individuals animal animals",
}
_ATOMS = {unit: unit for unit in _AS_WRITTEN.split()} | {
    spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()
}
#: What a mass is of, or a percentage, which changes no number.
_QUALIFIERS = re.compile(
    r"(?:\b|(?<=g))(?:AFDM|AFDW|DM|DW|FW|WW|dw|fw|ww)\b|(?<=%) ?cover\b"
    r"|(?<=g)(?<![Dd]eg) ?C\b"
    r"|(?i:\b(?:of )?(?:dry|fresh|wet|live)(?: (?:matter|mass|weight|wt\.?))?(?![a-z]))"
)
_COUNTED = {"", *"1 n N no no. No. # count number".split()}
#: What states a unit that has no single size, or a power of ten.
_UNCLEAR = re.compile(
    r"(?i)\b(?:(?:kilo|mega)?tons?|cwt|quintals?|bushels?|hundreds|thousands?|millions?)\b"
    r"|^(?:[kmg]t|gg|stone|bu)(?:$| ?/)|\b\d?,?000'?s\b|'000"
    r"|^(?:10 ?(?:\^|\*\*)|1,?000\b(?! ?m\b)|1e\d)|(?:[*×]|\bx) ?1[,0]0?"
)
_RATIO = re.compile(
    r"(?i)\bper\b|^(?:t|no?\.?|#|count|number) ?/(?!a$)|\b(?:c?m|km|ha)\^?-[1-3]\b"
    r"|/ ?(?:quadrat|plot|trap|transect|net|haul|tow|core|sample|frame)"
)
#: Units that are also ordinary words, as in 'in park' or 'first year'.
_PLAIN_WORDS = set("inch s min h day week month year individual degree knot bar ft dt".split())
_FACTOR = re.compile(r"([A-Za-z_°%]+)\.?(?:\^?(-?[1-4]))?")
_SUFFIXES = set("mg g grams kg mm cm m km ha degc percent pct".split())
#: What a row of units holds for columns that have none.
_FILLERS = re.compile(
    r"[ymdhs]{2,4}(?:[-/.: T][ymdhs]{2,4})*|utc|gmt|ts|rn|avg|smp|tot|max|min|n|no\.?|#|counts?"
    r"|number|text|date|units?|unitless|none|mo|dy|mn",
    re.IGNORECASE,
)


def unit_of(text: str) -> str | None:
    """A unit such as '°C', 'g DM m-2' or 'ind/100 m²', for `data_unit`. None if it is not one."""
    if not 0 < len(text) <= 40:
        return None
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).strip()
    text = text.replace("μ", "u").replace("−", "-").replace("**", "^")
    text = _QUALIFIERS.sub("", re.sub(r"(?i)\bper ?cent\b", "%", text)).strip()
    text = re.sub(r"(?i)\b(?:square |sq\.? ?)([a-z]+)", r"\1^2", text)
    text = re.sub(r"(?i)\b(?:cubic |cu\.? )([a-z]+)", r"\1^3", text)
    text = re.sub(r"(?i)\bmetric ton(?:ne)?s?\b", "t", text)
    if whole := _atom(re.sub(r"[ _]", "", text) if re.match("(?i)°|deg", text) else text):
        return whole
    unit, size = "", 1.0
    for number, part in enumerate(re.split(r"(?i)/|\bper\b", text)):
        if number and (many := re.match(r" ?(0\.\d*[1-9]|[1-9]\d*) ?(?=[A-Za-z])", part)):
            size, part = size / float(many[1]), part[many.end() :]
        factors = [f for f in re.split(r"[ *·]|(?<=\w)\.(?=[a-z]+\^?-\d)", part) if f]
        if not number and " ".join(factors) in _COUNTED:
            unit = "1"
            continue
        for factor in factors or [""]:
            match = _FACTOR.fullmatch(factor)
            if not match or not (atom := _atom(match[1])) or atom in ("degC", "degF"):
                return None
            power = int(match[2] or 1) * (-1 if number else 1)
            unit += ("/" if power < 0 else "*") + atom + f"^{abs(power)}" * (abs(power) > 1)
    times = f"{size:.15g} ".replace("e+", "e") * (size != 1)
    return None if unit == "1" else times + re.sub("^/", "1/", unit.lstrip("*"))


def stated_unit(text: str, column: str) -> str:
    """The unit that the user gives for a column: any that pint knows, or '' for none."""
    if not (unit := unit_of(text)) and text:
        data_unit(text, f"Column {column!r}")
    return unit or text


def looks_like_unit(text: str) -> bool:
    """True of 'g/quadrat', 'per trap' and 'thousands', but not of 'M/F' or 'Mile End'."""
    text = re.sub(r"(?i) per ", "/", unicodedata.normalize("NFKC", text).replace("−", "-"))
    if _UNCLEAR.search(text):
        return True
    is_name = any(not _atom(word) for word in re.findall(r"\b[A-Z][a-z]{2,}", text))
    has_mass = any(_atom(word) in ("g", "kg", "t", "lb") for word in re.findall(r"\w\w+", text))
    if not (has_mass or "/" in text) and (is_name or re.fullmatch(r"\w+ \d+", text)):
        return False
    top, *below = re.split(r"/|(?<=[a-z])(?=\^?-[1-3]\b)", text)
    above = [_atom(word) for word in re.findall(r"[A-Za-z°]{2,}|%|^g\b", top)]
    return (
        any(atom and atom not in _PLAIN_WORDS for atom in above)
        or any(_atom(word) for word in re.findall(r"[A-Za-z]{2,}|m(?=\^?[23])", " ".join(below)))
        or bool(_RATIO.search(text))
    )


def _atom(text: str) -> str | None:
    # Case tells 'M' from 'm' and 'Mg' from 'mg', but a header in capitals has lost it.
    is_safe = len(text) > 2 or text.lower() in ("kg", "km", "cm", "ha", "°c", "°f") or text == "MM"
    return _ATOMS.get(text) or (_ATOMS.get(text.lower()) if is_safe else None)


def unit_in_name(name: str) -> str | None:
    """The unit of 'Mass (g)', 'Temp [C]' or 'mass_g'."""
    if degrees_axis(name) and hemisphere_in_name(name):  # W is not watts here
        return "degree"
    if match := BRACKETS.search(name):
        if match[1] in ("C", "F") and any(word.startswith("temp") for word in words(name)):
            return f"deg{match[1]}"
        is_sex = match[1] == "m" and words(name)[0] in ("count", "n", "adults", "males")
        return None if is_sex else unit_of(match[1])
    if (ending := _ending(name)) and (unit := unit_of(ending)):
        return unit
    *rest, last = re.split(r"[_ ]", name)
    if not rest or rest[-1].lower() == "per" or rest[-1].lower() in _SUFFIXES:
        return None
    if re.fullmatch("(?i)in(ch(es)?)?", last) and re.match("(?i)rain|prec|prcp|ppt|snow", rest[-1]):
        return "inch"
    is_plain = last in _SUFFIXES - {"m", "g"} or last in ("%", "°C", "degC", "°F", "degF")
    is_size = re.search("(?i)mass|weight|length|height|depth|elev|alt|dist|width", rest[-1])
    return unit_of(last) if is_plain or (is_size and last in _SUFFIXES) else None


def _ending(name: str) -> str:
    """The ratio that ends 'grass g/m2', 'grass_kg_ha' or 'deer_per_km2'."""
    text = re.sub(r"(?i)_(m?g|kg|t|lbs?|ind)_(c?m2|km2|ha|ac|acre)$", r" \1/\2", name)
    parts = re.split(r"[_, ]+", re.sub(r"(?i)[_ ]per[_ ]| ?/ ?", "/", text).strip())
    if (at := next((k for k, part in enumerate(parts) if "/" in part), None)) is None:
        return ""
    starts = (" ".join(parts[k:]) for k in range(1, at + 1))
    if found := next(filter(unit_of, starts), None):
        return found
    top, _, bottom = " ".join(parts[at:]).partition("/")
    is_count = re.search(r"(?i)[_ ]per[_ ]", name) and not (_atom(top) or _UNCLEAR.search(top))
    if is_count and (unit := unit_of(f"/{bottom}")):
        return f"/{bottom}" if re.search(r"ha|acre|m\^2", unit) else ""
    return f"{top}/{bottom}" if at and (_atom(top) or _UNCLEAR.search(top)) else ""


def unknown_unit(name: str, below: str = "") -> str | None:
    """What a heading, or the cell of units below it, states that `unit_of` cannot read."""
    brackets = re.findall(r"[(\[]([^()\[\]]{1,80})[)\]]", name)
    stated = [*brackets[::-1], below.strip("()[] "), _ending(name)]
    return next(filter(looks_like_unit, stated), None)


def unit_in_row(cell: str) -> str | None:
    """The unit in a cell of a row of units: '' if it says that there is none."""
    text = cell.strip("()[] ")
    if unit := unit_of(text) or {"C": "degC"}.get(text):
        return unit
    return "" if _FILLERS.fullmatch(text) else None
