"""The values of a schema's `format`."""

# Any string will do: these tell how it is shown or used.
FREE_FORMATS = frozenset({"password", "binary", "path", "file-path", "directory-path", "textarea"})
ENGINE_FORMATS = frozenset({"duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"})

# llguidance's own dates take in the year 0, every 29 February and every 60th second, which parsers refuse.
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"({_YEAR}-{_DAY}|([0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_MINUTE = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](\.[0-9]+)?([zZ]|[+-]{_MINUTE})"
_HEX = "[0-9a-fA-F]"


def _base64(digit: str) -> str:
    return f"({digit}{{4}})*({digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?"


_PATTERNS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[tT]{_TIME}",
    "json-pointer": "(/([^~/]|~[01])*)*",
    "byte": _base64("[A-Za-z0-9+/]"),
    "base64": _base64("[A-Za-z0-9+/]"),
    "base64url": _base64("[A-Za-z0-9_-]"),
    **{
        f"uuid{version}": f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}"
        for version in range(1, 9)
    },
}
# The other formats, each as a schema whose strings all have that format.
SCHEMAS_OF_FORMATS: dict[str, dict[str, object]] = {
    **{name: {"pattern": f"^{pattern}$"} for name, pattern in _PATTERNS.items()},
    **{name: {"format": "uri"} for name in ("url", "iri", "multi-host-uri")},
    "idn-email": {"format": "email"},
    "idn-hostname": {"format": "hostname"},
    "ipvanyaddress": {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]},
}
