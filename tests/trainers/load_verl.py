"""Runs in verl's venv. Puts the export and the manual's SFT class through verl's own code, and saves what came out."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl import DataProto
from verl.trainer.sft_trainer import create_sft_dataset
from verl.utils import tensordict_utils
from verl.utils.dataset.dataset_utils import SFTTensorCollator
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.reward_manager.naive import NaiveRewardManager
from verl.workers.utils.losses import sft_loss

job = json.loads(Path(sys.argv[1]).read_text())
tokenizer = AutoTokenizer.from_pretrained(job["tokenizer"])


def rl(folder):
    """Each prompt's ids, and its reward for the same reply."""
    settings = OmegaConf.create({"max_prompt_length": 1024, "filter_overlong_prompts_workers": None})
    dataset = RLHFDataset(f"{folder}/train/*.parquet", tokenizer, settings)
    rows = [dataset[at] for at in range(len(dataset))]
    prompts = [
        tokenizer.apply_chat_template(row["raw_prompt"], add_generation_prompt=True, return_dict=False) for row in rows
    ]
    replies = torch.tensor([tokenizer.encode("#### 4")] * len(rows))
    mask = torch.ones(len(rows), 1 + replies.shape[1], dtype=torch.long)
    tensors = {"prompts": replies[:, :1], "responses": replies, "attention_mask": mask}
    others = {name: value for name, value in collate_fn(rows).items() if isinstance(value, np.ndarray)}
    rewards = NaiveRewardManager(tokenizer, 0)(DataProto.from_dict(tensors, others)).sum(1)
    return {"prompts": prompts, "rewards": rewards.tolist()}


def sft(folder):
    """Each row's ids, and the positions whose prediction the loss depends on."""
    settings = OmegaConf.create({"custom_cls": {"path": job["class"], "name": "Rows"}})
    dataset = create_sft_dataset(folder, settings, tokenizer, None)
    batch = SFTTensorCollator("no_padding")([dataset[at] for at in range(len(dataset))])
    ids = batch["input_ids"]
    log_probs = torch.zeros(len(ids.values()), requires_grad=True)
    data = tensordict_utils.get_tensordict(batch, {"dp_size": 1, "batch_num_tokens": 1})
    loss, _ = sft_loss(None, {"log_probs": torch.nested.nested_tensor_from_jagged(log_probs, ids.offsets())}, data)
    loss.backward()
    return {"ids": [row.tolist() for row in ids.unbind()], "in_loss": (log_probs.grad != 0).tolist()}


Path(sys.argv[1]).with_name("loaded.json").write_text(json.dumps([*map(rl, job["rl"]), sft(job["sft"])]))
