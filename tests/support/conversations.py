"""Take a vendor's tool through one reading, with answers from a function or a real program."""

import subprocess

from hypothesis import strategies as st

from runwatch.collectors.vendors.tool import Output


def converse(tool, answer):
    """The report, and the arguments of each call."""
    conversation = tool.read()
    asked = [next(conversation)]
    try:
        while True:
            asked.append(conversation.send(answer(asked[-1])))
    except StopIteration as end:
        return end.value, asked


def running(path):
    def answer(arguments):
        done = subprocess.run([path, *arguments], capture_output=True, text=True, check=False)
        return Output(done.returncode, done.stdout, done.stderr)

    return answer


@st.composite
def damaged(draw, text):
    """`text` with a few stretches replaced by junk."""
    for _ in range(draw(st.integers(1, 5))):
        start = draw(st.integers(0, len(text)))
        junk = draw(st.text("|/, \n\r\x00\x1b[]09.-xNA²训", max_size=8))
        text = text[:start] + junk + text[start + draw(st.integers(0, 120)) :]
    return text
