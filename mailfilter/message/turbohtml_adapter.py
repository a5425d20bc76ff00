"""turbohtml's CSS parser, without its public classes.

Those give only the last value of a property, which may be one that browsers reject.
"""

from typing import TypeAlias

from turbohtml._html import css_parse_declarations as parse_declarations
from turbohtml._html import css_parse_rules as parse_rules

__all__ = ["ParsedDeclaration", "parse_declarations", "parse_rules"]

# Name, value and whether it is important. A name with escapes is also given as it was written.
ParsedDeclaration: TypeAlias = tuple[str, str, bool] | tuple[str, str, bool, str]
