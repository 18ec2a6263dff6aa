"""The link prompt of a graph, tuned once and then read from the cache."""

import hashlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from safetensors.torch import load_file, save

from pgcl_dist.heads.base import LinkScorer
from pgcl_dist.heads.registry import head_of
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files
from pgcl_dist.views.bank import Bank

VERSION, STATE, TELLING_ROWS = 2, "prompt.safetensors", 256


@dataclass(frozen=True)
class KeptPrompt:
    scorer: LinkScorer
    key: str
    """Stands for every score that it gives."""


def kept_prompt(bank: Bank) -> KeptPrompt:
    def fill(folder: Path) -> None:
        (folder / STATE).write_bytes(save(head_of(bank).fit_links().state_dict()))

    # Views that were made again may lie in another basis, which a few of their rows show.
    rows = hashlib.sha256(bank.rows(sample_ids(len(bank), TELLING_ROWS)).numpy().data).hexdigest()
    content = bank.store.content_key, bank.source.embeddings.key, rows
    key = digest(VERSION, asdict(bank.settings), content)
    state = cached_folder("link-prompts", key, fill) / STATE
    scorer = head_of(replace(bank, settings=replace(bank.settings, epochs=0))).fit_links()
    scorer.load_state_dict(load_file(state))
    return KeptPrompt(scorer, digest(key, digest_files(state)))
