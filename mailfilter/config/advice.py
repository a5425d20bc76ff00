"""Turn msgspec's complaint about a setting into advice. It never repeats what may be secret."""

import re
from typing import Any, Literal, get_args, get_origin, get_type_hints

from mailfilter.config.settings import Amount, Command, Count, Settings


def advice_on(complaint: str, values: dict[str, Any]) -> str:
    problem, _, path = complaint.partition(" - at `$.")
    key, kind, value = _follow(path, values)
    if "unknown field" in problem:
        known = kind.__struct_fields__
        name = next(name for name in value if name not in known)
        return f"unknown setting {key}{key and '.'}{name}: {_instead_of(name, known)}"
    if "missing required field" in problem:
        name = next(name for name in kind.__struct_fields__ if name not in value)
        return f'{key}.{name} is missing: add {name} = "..."'
    return f"{key} {_form_to_write(key, kind, value)}"


def _follow(path: str, value: Any) -> tuple[str, Any, Any]:
    """The key as a user counts it, from 1, with its declared type and its given value."""
    key = ""
    kind: Any = Settings
    for name, index in re.findall(r"(\w+)(?:\[(\d+)\])?", path):
        key, value = f"{key}{key and '.'}{name}", value[name]
        kind = get_type_hints(kind, include_extras=True)[name]
        kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
        if index:
            key, kind, value = f"{key}[{int(index) + 1}]", get_args(kind)[0], value[int(index)]
    return key, kind, value


def _instead_of(name: str, known: tuple[str, ...]) -> str:
    from difflib import get_close_matches

    if name in Settings.__struct_fields__:
        return "it belongs at the top of the file, above the first [table]"
    if close := get_close_matches(name.lower(), known, 1):
        return f"did you mean {close[0]}?"
    return f"the known ones are {', '.join(known)}"


def _form_to_write(key: str, kind: Any, value: object) -> str:
    if get_origin(kind) is Literal:
        choices = ", ".join(f'"{choice}"' for choice in get_args(kind))
        return f"must be one of {choices}, not {value!r}"
    if get_origin(kind) is tuple:
        form = f'{key.rpartition(".")[2]} = ["..."]' if "." in key else f"[[{key}]]"
        return f"must be a list: write {form}"
    if hasattr(kind, "__struct_fields__"):
        return f"must be a table: write [{key}] above its keys"
    if kind in (Count, Amount):
        if type(value) in (int, get_args(kind)[0]):
            return f"must be zero or more, not {value}"
        return f"must be a {'whole ' * (kind == Count)}number, without quotes"
    if kind is bool:
        return "must be true or false, without quotes"
    if kind is Command:
        return 'must be a command, such as "pass show mail", with any quotations closed'
    blank = isinstance(value, str) and not value.strip()
    return "is empty: give it a value or remove it" if blank else "must be text in quotes"
