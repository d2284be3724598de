"""SigLIP 2's published weights: the image tower in timm's layout, and class names through the text tower."""

import re
from itertools import batched
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.core.hub import fetch

REPOSITORY = "google/siglip2-base-patch16-224"
_FILES = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")

_PROMPTS = (
    "{}",
    "a photo of a {}.",
    "this is a photo of a {}.",
    "a photo of a {}, a type of boat.",
    "a photo of a {} ship.",
    "a {} on the water.",
)
# It was trained on lower-case text padded to this many tokens, and reads the last one.
_TOKENS = 64
_RENAMED = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "post_layernorm": "norm",
    "layer_norm": "norm",
    "layernorm": "norm",
    "self_attn.out_proj": "attn.proj",
    "attention.out_proj": "proj",
    "probe": "latent",
    "head.": "attn_pool.",
}


def in_timm_layout(published: dict[str, Tensor]) -> dict[str, Tensor]:
    pattern = re.compile("|".join(map(re.escape, _RENAMED)))
    tensors = {pattern.sub(lambda match: _RENAMED[match[0]], key): value for key, value in published.items()}
    for key in list(tensors):
        if "self_attn.q_proj" in key:
            parts = [tensors[key.replace("q_proj", f"{part}_proj")] for part in "qkv"]
            tensors[key.replace("self_attn.q_proj", "attn.qkv")] = torch.cat(parts)
        elif "attention.in_proj_" in key:
            query, *key_and_value = tensors[key].chunk(3)
            tensors[key.replace("attention.in_proj_", "q.")] = query
            tensors[key.replace("attention.in_proj_", "kv.")] = torch.cat(key_and_value)
        elif key == "pos_embed":
            tensors[key] = tensors[key][None]
    return tensors


def find(folder: Path | None) -> Path:
    """The user's own copy of the files, or the published one."""
    if folder and (missing := [name for name in _FILES if not (folder / name).is_file()]):
        raise ShipsightError(
            f"{folder} must be a folder with the files of {REPOSITORY}, but lacks {', '.join(missing)}"
        )
    return folder or fetch(REPOSITORY, _FILES, "--set siglip_weights=FOLDER")


@torch.no_grad()
def embed_names(names: list[str], own_copy: Path | None, device: torch.device) -> Tensor:
    """A unit vector for each name: the mean of several ways of saying it."""
    from transformers import AutoTokenizer, SiglipTextModel, logging

    folder = find(own_copy)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tower = SiglipTextModel.from_pretrained(folder, use_safetensors=True).to(device)
    texts = (prompt.format(name.replace("_", " ")).lower() for name in names for prompt in _PROMPTS)
    embeddings = []
    for batch in map(list, batched(texts, 8 * len(_PROMPTS), strict=False)):
        tokens = tokenizer(batch, padding="max_length", max_length=_TOKENS, truncation=True, return_tensors="pt")
        embeddings.append(F.normalize(tower(tokens["input_ids"].to(device)).pooler_output, dim=1))
    return F.normalize(torch.cat(embeddings).view(len(names), len(_PROMPTS), -1).mean(1), dim=1)
