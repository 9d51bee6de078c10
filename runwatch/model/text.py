"""Make text from logs and hosts fit to show: no control codes, no secrets."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[@-Z\\-_])")
# C0 and C1 controls, direction overrides, and the surrogates that stand for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|(?:api|access|secret|private|wandb)[-_]?key)"
# Each pattern's first group is kept and the rest is masked.
_SECRETS = tuple(
    re.compile(pattern)
    for pattern in (
        r"()\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|wandb_v1_)[\w-]{16,}",
        r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+",
        r"(://[^\s:/@]{0,64}:)[^\s/@]{1,256}(?=@)",
        r"(?i)(\bbearer )[\w.~+/=-]{8,}",
        # A tokenizer's `pad_token` and a rate such as `ms/token: 3.1` are no secrets.
        rf"(?i)((?<!pad_)(?<!eos_)(?<!bos_)(?<!unk_)(?<!per_)(?<!/){_SECRET_NAME}"
        r"""['"]?(?: ?[=:] ?| \.{3,} )['"]?)(?!None\b|null\b|\d+\.\d)[^\s'",;&<]{4,}""",
        rf"(?i)(--[\w-]{{0,40}}{_SECRET_NAME} +)[^\s-]\S*",
    )
)


def plain(text: str) -> str:
    """One line of printable text, with tokens and passwords of the usual shapes masked."""
    text = _ESCAPE.sub("", text)
    text = _UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)
    for secret in _SECRETS:
        text = secret.sub(r"\1***", text)
    return text
