"""What a page would cost the parser, found without building its tree. In doubt, an element stays open."""

from functools import cache
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import empty_table, find_slot, fingerprint, parser, random_seed, routine
from threatsift.inputs.pages.limits import FORMATTING
from threatsift.inputs.pages.tags import next_name, read_attributes, text_end

_SCOPES = "applet marquee object select table template"
# The names of each kind of element.
_KINDS = (
    FORMATTING,
    "script style textarea title xmp iframe noembed noframes",
    # These have no content, end where the next one begins, or exist only once.
    "area base br col embed hr img input link meta param source track wbr p td th tr option a head body",
    # No end tag reaches past an open scope, and that of an inline element does not reach past a block.
    _SCOPES,
    f"{_SCOPES} address article aside blockquote button center dd details dir div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hgroup li listing main menu nav noscript ol pre search section summary ul",
    # These end an SVG or MathML element in whose midst they stand.
    f"{FORMATTING} blockquote body br center dd div dl dt embed h1 h2 h3 h4 h5 h6 head hr img li listing menu meta ol "
    "p pre ruby span sub sup table ul var",
    "svg", "desc foreignobject title", "math", "mi mn mo ms mtext",
    "li", "dd dt", "p", "script", "option", "html body",
)  # fmt: skip
(
    _FORMATTING, _ONLY_TEXT, _FLAT, _SCOPE, _BLOCK, _ONLY_HTML, _SVG, _SVG_SCOPE, _MATH, _MATH_SCOPE,
    _ITEM, _DEFINITION, _PARAGRAPH, _SCRIPT, _OPTION, _ROOT,
) = (1 << bit for bit in range(len(_KINDS)))  # fmt: skip
_SHORT_ATTRIBUTES = 300
_SLASH = ord("/")

# Elements are numbered by their start tags, from 1. Each names the open one before it in the stacks that it is on.
_ELEMENT = np.dtype([(field, "i4") for field in ("kinds", "namesake", "block", "scope", "foreign")])
# The latest open element of each sort, and the kind of the open list item.
_LATEST = np.dtype([(field, "i4") for field in ("block", "scope", "foreign", "paragraph", "item", "depth")])
# A name has its latest open `element`. One of formatting also heads a stack of its distinct start tags, which are
# entries too. `below` is the slot of the next, plus one.
_ENTRY = np.dtype([("key", "u8"), ("kinds", "i4"), ("element", "i4"), ("below", "i4"), ("is_open", "i4")])
_COSTS = np.dtype([(field, "i8") for field in ("attributes", "comparisons", "depth", "looks", "copies", "options")])
_SEED = random_seed()


def costs_of(lowered: bytes, tags: int) -> Any:
    """A record of `_COSTS`, for a page with at most this many tags."""
    names, costs = _known_names(), np.zeros(1, _COSTS)
    table = empty_table(tags + len(names), _ENTRY)
    _enter(names, table)
    _follow(np.frombuffer(lowered, np.uint8), _SEED, table, np.zeros(tags + 1, _ELEMENT), np.zeros(1, _LATEST), costs)
    return costs[0]


@cache
def _known_names() -> Array:
    names = sorted(set(" ".join(_KINDS).split()))
    entries = np.zeros(len(names), _ENTRY)
    entries["key"] = [_key(_SEED, np.frombuffer(name.encode(), np.uint8)) for name in names]
    entries["kinds"] = [sum(1 << bit for bit, kind in enumerate(_KINDS) if name in kind.split()) for name in names]
    return entries


@parser
def _key(seed: Any, text: Array) -> Any:
    key = np.uint64(seed)
    for at in range(len(text)):
        key = fingerprint(key, np.uint64(text[at]) << np.uint64(1))
    return key


@routine
def _enter(names: Array, table: Array) -> None:
    for at in range(len(names)):
        entry = table[find_slot(table, names[at].key)]
        entry.key, entry.kinds = names[at].key, names[at].kinds


@routine
def _follow(data: Array, seed: Any, table: Array, elements: Array, state: Array, totals: Array) -> None:
    latest, costs, number, left_open, on_root = state[0], totals[0], 0, 0, 0
    start, end, closes = next_name(data, 0)
    while start < end:
        key, number = _key(seed, data[start:end]), number + 1
        name = table[find_slot(table, key)]
        name.key = key
        count, after, at = read_attributes(data, end)
        # Each attribute is compared with the element's earlier ones, and a repeated <html> or <body> adds to the first.
        if after - end > _SHORT_ATTRIBUTES or name.kinds & _ROOT:
            on_root += count if name.kinds & _ROOT else 0
            costs.attributes = max(costs.attributes, count, on_root)
            costs.comparisons += count * count
        if closes:
            _close(name, elements, latest)
        elif name.kinds & _ONLY_TEXT and not _is_foreign(latest):
            at = text_end(data, at, data[start:end], name.kinds & _SCRIPT != 0)
        else:
            _open(name, number, at > after and data[at - 1] == _SLASH, elements, latest)
            costs.options += name.kinds & _OPTION != 0
        if name.kinds & _FORMATTING:
            left_open += (
                _pop_format(name, table) if closes else _push_format(name, _key(seed, data[start:after]), table)
            )
        # At a tag, the parser may look through all open elements, and copy all formatting that was left open.
        costs.depth = max(costs.depth, latest.depth)
        costs.looks += latest.depth
        costs.copies += left_open
        start, end, closes = next_name(data, at)


@parser
def _is_foreign(latest: Any) -> Any:
    """Within SVG or MathML, a tag can close itself, and a script holds tags."""
    return latest.foreign > latest.scope


@parser
def _open(name: Any, number: int, closes_itself: bool, elements: Array, latest: Any) -> None:
    kinds, element = name.kinds, elements[number]
    if kinds & _ONLY_HTML and _is_foreign(latest):
        latest.foreign = elements[latest.foreign].foreign
    is_flat = closes_itself if _is_foreign(latest) or kinds & (_SVG | _MATH) else kinds & _FLAT != 0
    if kinds & (_ITEM | _DEFINITION):
        is_flat, latest.item = latest.item == kinds & (_ITEM | _DEFINITION), kinds & (_ITEM | _DEFINITION)
    if kinds & _PARAGRAPH:
        latest.paragraph = number
    if is_flat:
        return
    latest.depth += 1
    element.kinds, element.namesake, name.element = kinds, name.element, number
    if _is_foreign(latest):
        if kinds & (_SVG_SCOPE if elements[latest.foreign].kinds & _SVG else _MATH_SCOPE):
            element.scope, latest.scope = latest.scope, number
    elif kinds & (_SVG | _MATH):
        element.foreign, latest.foreign = latest.foreign, number
    elif kinds & _BLOCK:
        element.block, latest.block = latest.block, number
        if kinds & _SCOPE:
            element.scope, latest.scope = latest.scope, number


@parser
def _close(name: Any, elements: Array, latest: Any) -> None:
    kinds, number = name.kinds, name.element
    if kinds & _PARAGRAPH:
        latest.paragraph = 0
    if not number or number < latest.scope:
        return
    is_inline = not kinds & (_BLOCK | _FORMATTING) and number != latest.scope
    if is_inline and number < max(latest.block, latest.paragraph):
        return
    name.element = elements[number].namesake
    latest.depth -= 1
    if kinds & (_ITEM | _DEFINITION):
        latest.item = 0
    if kinds & _BLOCK and latest.paragraph > number:
        latest.paragraph = 0
    while latest.foreign >= number:
        latest.foreign = elements[latest.foreign].foreign
    while latest.scope >= number:
        latest.scope = elements[latest.scope].scope
    while latest.block >= number and not kinds & _FORMATTING:
        latest.block = elements[latest.block].block


@parser
def _push_format(name: Any, tag_key: Any, table: Array) -> int:
    """How many more are left open. The parser keeps few that are alike, so they count once."""
    key = fingerprint(name.key, tag_key >> np.uint64(1))
    slot = find_slot(table, key)
    tag = table[slot]
    if tag.is_open:
        return 0
    tag.key, tag.is_open, tag.below, name.below = key, 1, name.below, np.int64(slot) + 1
    return 1


@parser
def _pop_format(name: Any, table: Array) -> int:
    if not name.below:
        return 0
    tag = table[name.below - 1]
    tag.is_open, name.below = 0, tag.below
    return -1
