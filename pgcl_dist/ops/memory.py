"""How much of a card's memory this process can still use."""

import torch


def free_bytes(device: torch.device) -> int:
    """The driver counts the blocks that torch has freed, but keeps for reuse, as taken."""
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept
