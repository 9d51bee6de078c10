"""Take a vendor's tool through one reading, with answers from a function or a real program."""

import subprocess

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
