"""A spreadsheet's number as the text that its cell shows: 7 under the format 000 is 007."""

import re
from functools import lru_cache

from xlfmt import format_value

from trainshed.datasets.rows import Unusable, shown

# Excel shows these as the viewer's own system writes dates, so the file does not say. ISO 8601 cannot be misread.
_SYSTEM_DATES = {14: "yyyy-mm-dd", 22: "yyyy-mm-dd hh:mm"}
# The other built-in formats of Chinese, Japanese, Korean and Thai Excel are dates and times too, and differ by country.
_REGIONAL_DATES = {
    **dict.fromkeys((*range(27, 32), 34, 35, 36, *range(50, 59), *range(71, 75), 81), "yyyy-mm-dd"),
    **dict.fromkeys((32, 75), "h:mm"),
    **dict.fromkeys((33, 76), "h:mm:ss"),
}
_BUILT_IN = {
    0: "General",
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    5: '"$"#,##0_);("$"#,##0)',
    6: '"$"#,##0_);("$"#,##0)',
    7: '"$"#,##0.00_);("$"#,##0.00)',
    8: '"$"#,##0.00_);("$"#,##0.00)',
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    **dict.fromkeys((37, 38, 41), "#,##0_);(#,##0)"),
    **dict.fromkeys((39, 40, 43), "#,##0.00_);(#,##0.00)"),
    42: '"$"#,##0_);"$"(#,##0)',
    44: '"$"#,##0.00_);"$"(#,##0.00)',
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    49: "@",
}
_MAX_FORMAT_CHARS = 255  # Excel's own limit
_LITERAL = r'"[^"]*"|[\\_*].|\[[^]]*]'


def format_code(format_id: int, custom: str | None) -> str | None:
    """The code of a format that the workbook may have spelled out as `custom`; None if it is not known."""
    return _SYSTEM_DATES.get(format_id) or custom or _REGIONAL_DATES.get(format_id) or _BUILT_IN.get(format_id)


def number_text(number: float, code: str | None, *, dates_from_1904: bool) -> str | Unusable:
    """Without a format, all 15 digits that Excel keeps, as in its formula bar: a narrow column does not round."""
    code = code and _supported(code)
    if code is None:
        return Unusable("has a number format that cannot be followed here; save the sheet as CSV")
    if code.lower() in ("general", "@"):
        return _small(number) if abs(number) < 1e-4 else f"{number:.15G}"
    try:
        text = format_value(number, code, dates_from_1904)
    except (ArithmeticError, ValueError, LookupError):
        text = "#"
    if re.fullmatch("#+", text):
        return Unusable(f"is {number:.15G}, which its format {shown(code)} cannot show; correct the cell")
    # Formats pad with spaces to line numbers up.
    return str(text).strip()


@lru_cache(maxsize=1024)
def _supported(code: str) -> str | None:
    """The code as xlfmt reads it rightly; None where it would give other text than Excel does."""
    if len(code) > _MAX_FORMAT_CHARS or "[dbnum" in code.lower():
        return None
    bare = re.sub(_LITERAL, "", code).lower().replace("general", "")
    if not re.search("[dmyhsg]", bare):
        return None if re.search(r"\.[^;]*\.", bare) else code
    # Eras and other calendars, and the names of months and days in other languages.
    if re.search("[geb]|aaa", bare) or (re.search("mmm|ddd", bare) and not _is_english(code)):
        return None
    if (locale := re.search(r"\[\$-([0-9a-f]{5,})]", code.lower())) and int(locale[1], 16) >> 16 > 1:
        return None
    # xlfmt takes every dot in a date for the one before fractions of a second, and drops it.
    return re.sub(rf"({_LITERAL})|\.(?!0)", lambda match: match[1] or "\\.", code)


def _is_english(code: str) -> bool:
    """A locale is a tag, or a Windows id that ends in its language. The system's own has none."""
    locale = re.search(r"\[\$-([^]]+)]", code.lower())
    return locale is None or re.fullmatch(r"(en|x-sys).*|[0-9a-f]*[048c]0[09]", locale[1]) is not None


def _small(number: float) -> str:
    """Excel goes over to exponents later than C does."""
    if number == 0:
        return "0"
    exponent = int(f"{number:.14E}".partition("E")[2])
    return f"{number:.{14 - exponent}f}".rstrip("0") if exponent >= -9 else f"{number:.15G}"
