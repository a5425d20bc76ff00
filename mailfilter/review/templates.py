"""The templates of the digest and the report. HTML is escaped unless a template says otherwise."""

from collections import Counter
from datetime import date
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template, select_autoescape

from mailfilter.review.inert import inert, inert_unless_plain
from mailfilter.text import printable


def template(name: str) -> Template:
    return _environment().get_template(f"{name}.jinja")


@cache
def _environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader("mailfilter.review", "."),
        autoescape=select_autoescape(disabled_extensions=["txt.jinja"], default=True),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(
        printable=printable,
        inert=inert,
        address=inert_unless_plain,
        date=date.fromtimestamp,
        day=_day,
        thousands="{:,}".format,
        total=Counter.total,
    )
    return jinja


def _day(time: float) -> str:
    day = date.fromtimestamp(time)
    return f"{day.day} {day:%b}"
