"""What the usual names mean, however they are spelt."""

import re
from enum import IntEnum
from functools import lru_cache

from runwatch.logs.fields import Field, Meaning
from runwatch.model.records import ELAPSED
from runwatch.model.steps import METRICS

EVALUATION = (
    *("val", "valid", "vali", "validation", "validate", "validating", "dev"),
    *("eval", "evaluation", "evaluate", "evaluating", "test", "testing"),
)
TRAINING = ("train", "training", "trn", "tr")
_MEANS = ("avg", "average", "ave", "mean", "running", "ema", "smooth", "smoothed", "epoch")
_CURRENT = ("step", "batch", "iter", "cur", "curr", "current", "minibatch", "raw", "value", "is")
_NOT_MEASURED = (
    *("best", "min", "max", "lowest", "prev", "previous", "final", "initial", "target", "packet"),
    *("weight", "scale", "scaler", "coef", "coeff", "lambda", "alpha", "beta", "gamma", "factor"),
    *("ratio", "threshold", "use", "time", "stop", "std", "delta"),
)
QUALIFIERS = frozenset((*EVALUATION, *TRAINING, *_MEANS, *_NOT_MEASURED, "total", "data", "aux"))

# The names of a count, the one most likely to run through the whole training first.
GLOBAL_COUNTS = ("global_step", "global_steps", "current_steps", "num_updates", "global_iter")
STEP_COUNTS = ("step", "steps", "iter", "iters", "iteration", "iterations", "it", "update")
BATCH_COUNTS = ("batch", "bar", "n")
COUNTS = (*GLOBAL_COUNTS, *STEP_COUNTS, *BATCH_COUNTS)
EPOCHS = ("epoch", "ep")
TOTALS = ("total_steps", "max_steps", "max_iters", "total_iters")

_SPELLINGS = {
    Meaning("lr"): "lr learning_rate learningrate learn_rate cur_lr current_lr",
    Meaning("grad_norm"): "gnorm gradnorm gradient_norm grad_norm_total total_grad_norm",
    Meaning("step_time_s"): "step_time iter_time batch_time time_per_step time_step time_iter dt"
    " s_it s_step s_iter s_batch sec_step sec_batch sec_iter sec_per_step step_time_sec",
    Meaning("step_time_s", "ms"): "ms_batch ms_step ms_iter ms_it step_time_ms step_ms dt_ms",
    Meaning("step_time_s", invert=True): "it_s steps_s step_s steps_per_sec steps_per_second",
    Meaning("tokens_per_s"): "tok_s tok_sec toks_s tokens_s tokens_sec tokens_per_sec"
    " tokens_per_second tok_per_sec tok_per_s",
    Meaning("samples_per_s"): "samples_s samples_sec samples_per_sec samples_per_second img_s"
    " imgs_s images_s images_sec examples_sec",
    Meaning(ELAPSED): f"{ELAPSED} elapsed_sec elapsed_seconds wall_time_sec wall_time_s",
    Meaning("mem_peak_allocated_bytes", "GiB"): "vram_allocated",
    Meaning("mem_peak_reserved_bytes", "GiB"): "vram_reserved",
}
_MEANINGS = {name: Meaning(name) for name in METRICS if name not in ("loss", "mfu")} | {
    name: meaning for meaning, names in _SPELLINGS.items() for name in names.split()
}
_CHINESE = {
    "训练": "train",
    "验证": "val",
    "测试": "test",
    "评估": "eval",
    "平均": "avg",
    "损失": "loss",
    "学习率": "lr",
    "梯度范数": "grad_norm",
    "奖励": "reward",
    "总": "total",
    "轮次": "epoch",
    "轮": "epoch",
    "步数": "step",
    "步": "step",
    "迭代": "iter",
    "批次": "batch",
    "批": "batch",
    "最佳": "best",
    "全局": "global",
    **dict.fromkeys(("当前", "集", "值", "为", "次数", "的"), ""),
}
_CHINESE_WORD = re.compile("|".join(_CHINESE))
_WORD_BREAK = re.compile(r"[\s/_.()-]+|(?<=[a-z])(?=Loss)")
_GROUPS = (*TRAINING, "metrics", "stats", "losses", "optim", "optimizer", "perf", "trainer", "log")


class Loss(IntEnum):
    """How well a name stands for the loss of one step."""

    PART = 1
    MEAN = 2
    COST = 3
    TOTAL = 4
    PLAIN = 5


@lru_cache(4096)
def key(name: str) -> str:
    """The name in lower case English, without the groups that it is filed under."""
    english = _CHINESE_WORD.sub(lambda word: f"_{_CHINESE[word[0]]}_", name)
    words = [word.lower() for word in _WORD_BREAK.split(english) if word]
    if len(words) == 2 and words[0] in COUNTS and words[1] in ("idx", "id", "num"):
        return words[0]
    return "_".join(word for word in words if word not in _GROUPS) or name


def is_known(name: str, exactly: bool = False) -> bool:
    return key(name) in _MEANINGS or (not exactly and loss_kind(name) is not None)


@lru_cache(4096)
def is_evaluation(name: str) -> bool:
    return any(word in EVALUATION for word in key(name).split("_"))


@lru_cache(4096)
def loss_kind(name: str) -> Loss | None:
    words = set(key(name).split("_")).difference(EVALUATION, _CURRENT)
    if words == {"cost"}:
        return Loss.COST
    if "losses/" in name and words == {"total"}:
        return Loss.TOTAL
    if "loss" not in words or words.intersection(_NOT_MEASURED):
        return None
    rest = words - {"loss"}
    if rest <= {"total", "all", "tot"}:
        return Loss.TOTAL if rest else Loss.PLAIN
    return Loss.MEAN if rest <= {*_MEANS, "total", "moving"} else Loss.PART


def metric_of(field: Field) -> Meaning | None:
    """Only where the name and the unit leave no doubt: a bare `time` may be the time so far."""
    name = key(field.name)
    if (name, field.unit) in (("time", "ms"), ("mfu", "%")):
        return Meaning("mfu" if name == "mfu" else "step_time_s")
    if field.unit and "/" in field.unit:
        named = name in ("speed", "throughput", "time", "rate") or name in _MEANINGS
        return _MEANINGS.get(key(field.unit)) if named else None
    meaning = _MEANINGS.get(name)
    if meaning is None or field.unit is None:
        return meaning
    if meaning.metric in ("step_time_s", ELAPSED):
        return meaning if field.unit in ("ms", "s", "sec", "min") else None
    return Meaning(meaning.metric, scale=1e3) if field.unit in "kK" else None
