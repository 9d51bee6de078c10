"""Which words of a command line name a run, and so leave the node."""

import os

import pytest

from runwatch.collectors.probe.naming import names_of
from runwatch.collectors.probe.procfs import Image, Process


def stated(arguments, **environ):
    image = Image(["python", "-u", "train.py", *arguments.split()], environ, is_python=True)
    process = Process(os.getpid(), 1, "python", "S", 0, image)
    return names_of(process, process)


@pytest.mark.parametrize(
    ("arguments", "name", "folder"),
    [
        ("--run_name sft --output_dir /a/b/", "sft", "/a/b"),
        ("--wandb-exp-name=gpt --save /ckpt --load /other", "gpt", "/ckpt"),
        ("trainer.experiment_name=grpo trainer.default_local_dir=/c", "grpo", "/c"),
        ("--run_name a --run_name b", "b", None),
        ("--model_name llama --user_name bob --dataset_name x --data_dir /d", None, None),
        ("--password run_name=hunter2", None, None),
        ("--output_dir s3://key:secret@bucket/x", None, None),
        ("--save true --run_name --lr 1", None, None),
        ("run_name=${model}", None, None),
    ],
)
def test_only_names_and_output_folders_are_taken(arguments, name, folder):
    names = stated(arguments)
    assert (names["run_name"], names["output_folder"]) == (name, folder)


def test_variables_and_the_working_folder():
    names = stated("--output_dir out", WANDB_NAME="sft", SLURM_JOB_NAME="night")
    assert (names["run_name"], names["job_name"], names["script"]) == ("sft", "night", "train.py")
    assert names["output_folder"] == os.path.join(os.getcwd(), "out")
