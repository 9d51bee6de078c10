"""Small changes to an input, by one who knows numbers, JSON, lines and bytes."""

import re

_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_VALUE = re.compile(rb'(?<=[:=,\[]) ?(?:"[^"\n]{0,200}"|\[[^\[\]\n]{0,200}\]|[-\w.+]+)')
_NUMBERS = (
    *b"0 -0.0 -1 1 2 0.5 65536 999999999 -999999999 999999999999 999999999999999".split(),
    *b"9223372036854775807 -9223372036854775808 18446744073709551616".split(),
    *b"1e18 1e38 1e200 1.7e308 -1.7e308 1e999 1e-200 5e-324".split(),
    *b"nan NaN inf -inf Infinity 1,000 1_0 0x10 1. .1 1e".split(),
    *(b"9" * count for count in (39, 400, 5000)),
    *(text.encode() for text in ("²", "٣", "１２")),
)
_VALUES = (
    *b'null true "" "x" [] {} [[]] [null] {"a":1} "\\ud800" "\\u001b[2J" "\\u0000" "a\\nb"'.split(),
    b"[" * 5000,
    b"[" * 600 + b"]" * 600,
)
_WORDS = (
    *(bytes([byte]) for byte in b"\0\a\b\t\n\r \"#$%'()*,-./:;=@[\\]{|}~\x7f\xff"),
    *(b"\x1b[2J", b"\x1b]0;", b"\x1b", b"\xff\xfe", b"[1-99999]", b"[rank7]: ", b"loss", b"step "),
    *(text.encode() for text in "\x85\x9b\u2028\u202e\ufeff训İ"),
)
LONGEST = 200_000


def mutate(data, seeds, random):
    for _ in range(random.choice((1, 1, 2, 3, 6))):
        (change,) = random.choices(list(_CHANGES), _CHANGES.values())
        data = change(data, seeds, random)[: 2 * LONGEST]
    return data


def _replacing(pattern, choices):
    def change(data, seeds, random):
        spans = [found.span() for found in pattern.finditer(data, 0, LONGEST)]
        start, end = random.choice(spans or [(0, 0)])
        return data[:start] + random.choice(choices) + data[end:]

    return change


def _column(data, seeds, random):
    """One field, in all of its lines or in some: sums and slopes meet the odd values."""
    found = random.choice([*_NUMBER.finditer(data, 0, LONGEST)] or [None])
    if not found:
        return data
    label = re.escape(re.split(rb"\d", data[max(found.start() - 8, 0) : found.start()])[-1])
    values, share = random.sample(_NUMBERS[:-6], random.choice((1, 2))), random.choice((0.1, 1))
    return re.sub(
        b"(%s)%s" % (label, _NUMBER.pattern),
        lambda each: each[1] + random.choice(values) if random.random() < share else each[0],
        data,
    )


def _name(data, seeds, random):
    """One word wherever it stands, so that what refers to it still does."""
    word = random.choice(re.findall(rb"[\w./]{4,40}", data[:LONGEST]) or [b"loss"])
    return data.replace(word, word + random.choice((b"\\u001b", b"\\udc80", *_WORDS)))


def _span(data, random, longest):
    start = random.randint(0, len(data))
    return start, start + random.randint(1, longest)


def _word(data, seeds, random):
    start, end = _span(data, random, 3)
    return data[:start] + random.choice(_WORDS) + data[end - 1 :]


def _bytes(data, seeds, random):
    start, end = _span(data, random, 4)
    return data[:start] + random.randbytes(end - start) + data[end:]


def _cut(data, seeds, random):
    start, end = _span(data, random, random.choice((4, 40, len(data) + 1)))
    return data[:start] + data[end:]


def _splice(data, seeds, random):
    other, at = random.choice(seeds), random.randint(0, len(data))
    return data[:at] + other[slice(*_span(other, random, 400))] + data[at:]


def _lines(data, seeds, random):
    lines = data.splitlines(keepends=True) or [b""]
    line = lines.pop(random.randrange(len(lines)))[:2000]
    lines.insert(random.randint(0, len(lines)), line * random.choice((0, 1, 2, 40)))
    return b"".join(lines)


def _stretch(data, seeds, random):
    """A long line of one piece: work that grows faster than the input then meets the cap."""
    start, end = _span(data, random, random.choice((1, 4, 40)))
    piece = re.sub(rb"[\r\n]", b"", data[start:end]) or b" "
    return data[:start] + piece * (LONGEST // len(piece)) + data[start:]


_CHANGES = {
    _replacing(_NUMBER, _NUMBERS): 30,
    _replacing(_VALUE, _VALUES): 10,
    _column: 15,
    _name: 6,
    _word: 15,
    _bytes: 4,
    _cut: 6,
    _splice: 6,
    _lines: 10,
    _stretch: 3,
}
