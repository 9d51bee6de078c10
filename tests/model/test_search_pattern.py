import pytest

from runwatch.model.search_pattern import SearchPattern


@pytest.mark.parametrize(
    ("sought", "hit", "miss"),
    [
        ("[rank3]", "[rank3]: up", "[rank2]: up"),
        ("[rank3].*error", "[rank3]: OSError", "[rank2]: OSError"),
        ("loss (avg)", "loss (avg) 2", "loss avg 2"),
        ("step 5 | loss", "step 5 | loss 2", "step 6 | loss 2"),
        ("2.13", "loss 2.13", "in 2013"),
        ("f(*args", "f(*args)", "f(args)"),
        ("***", "a *** b", "a b"),
        ("nan|inf", "loss NaN", "loss 2"),
        ("rank[0-3]", "rank2", "rank4"),
        (r"^损失\S+$", "损失为2", "总损失为2"),
        ("Err.r+", "Error", "error"),
        ("(a+)+$", "aa", "a" * 10_000 + "!"),
    ],
    ids=lambda text: text[:20],
)
def test_it_finds_the_text_or_the_pattern(sought, hit, miss):
    pattern = SearchPattern(sought)
    assert pattern.may_be_in(f"before\n{hit}\nafter")
    assert pattern.is_in(hit)
    assert not pattern.is_in(miss)


def test_spans_count_characters():
    assert SearchPattern(r"\d+").spans("损失 25 步 3", 9) == [(3, 5), (8, 9)]
