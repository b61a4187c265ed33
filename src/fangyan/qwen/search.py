"""Scoring the openings that a reply may have, and continuing the chosen one greedily."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fangyan.qwen.attention import Past
from fangyan.qwen.network import QwenNetwork, embed, hidden_states
from fangyan.qwen.prompt import Prompt, Tokens
from fangyan.search.hypothesis import Hypothesis, log_probabilities
from fangyan.search.loops import is_looping, starts_looping

_CANDIDATES = 8  # For each step, in case the likeliest would begin a loop.


@dataclass
class Line:
    """One clip's text while it is being written."""

    position: int  # Of `latest`.
    latest: int  # The token to feed next.
    limit: int
    tokens: list[int] = field(default_factory=list)
    score: float = 0.0
    result: Hypothesis | None = None

    def advance(self, candidates: Sequence[tuple[float, int]], ends: Tokens, break_loops: bool) -> None:
        allowed = (
            each for each in candidates if not (break_loops and starts_looping([*self.tokens, each[1]]))
        )
        score, self.latest = next(allowed, candidates[0])
        self.score += score
        self.position += 1
        if self.latest in ends:
            self.result = Hypothesis(tuple(self.tokens), self.score)
            return
        self.tokens.append(self.latest)
        if len(self.tokens) >= self.limit or is_looping(self.tokens):
            self.result = Hypothesis(tuple(self.tokens), self.score, stuck=True)


class Group:
    """Clips that are padded together, read in one pass with every opening.

    Openings share their first tokens (shan1xi, shan3xi, shandong), so they follow the prompt as one tree.
    `scores` holds, for each clip, the log-probability of each whole opening.
    """

    def __init__(
        self,
        network: QwenNetwork,
        prompt: Prompt,
        clips: Sequence[Tensor],
        openings: Sequence[Tokens],
        room: int,
        before_audio: Tokens = (),
    ) -> None:
        *closing, root = prompt.after_audio
        paths = [(root, *opening) for opening in openings]
        branches = sorted({path[:end] for path in paths for end in range(1, len(path))})
        self._slots = slots = {branch: slot for slot, branch in enumerate(branches)}
        self._root = root

        prompts = embed(network, before_audio or prompt.before_audio, clips, [closing] * len(clips))
        self._lengths = [len(each) for each in prompts]
        device, self._start = prompts[0].device, max(self._lengths)
        start, size = self._start, self._start + len(branches)
        lengths, order = torch.tensor(self._lengths)[:, None], torch.arange(size)
        visible = (order[:, None] >= order) & (order < lengths)[:, None]
        visible[:, start:, start:] = torch.tensor([[a[: len(b)] == b for b in branches] for a in branches])
        positions = order.repeat(len(clips), 1)
        positions[:, start:] = lengths + torch.tensor([len(branch) - 1 for branch in branches])
        tree = network.get_input_embeddings()(torch.tensor([each[-1] for each in branches], device=device))
        inputs = torch.cat([pad_sequence(prompts, batch_first=True), tree.expand(len(clips), -1, -1)], dim=1)

        self.past = Past(visible.to(device), room)
        self.lines: list[Line] = []
        states = hidden_states(network, inputs, positions.to(device), [self.past])[:, start:]
        steps = [(slots[path[:end]], path[end]) for path in paths for end in range(1, len(path))]
        rows, tokens = torch.tensor(steps, device=device).T
        # Clip by clip, since each row of logits is as long as the vocabulary.
        taken = torch.stack([log_probabilities(network.lm_head(each))[rows, tokens] for each in states]).cpu()
        self.scores = torch.stack([part.sum(1) for part in taken.split(list(map(len, openings)), 1)], dim=1)

    def begin(self, openings: Sequence[Tokens], limits: Sequence[int]) -> None:
        """Keep one opening for each clip. A limit of zero leaves its text empty."""
        last = [self._start + self._slots[self._root, *opening[:-1]] for opening in openings]
        self.past.visible = self.past.visible[range(len(last)), last][:, None]
        self.lines = [
            Line(length + len(opening), opening[-1], limit, result=None if limit else Hypothesis((), 0.0))
            for length, opening, limit in zip(self._lengths, openings, limits, strict=True)
        ]


def write_text(network: QwenNetwork, prompt: Prompt, groups: Sequence[Group], break_loops: bool) -> None:
    """Give each line of the groups its result. With `break_loops`, no phrase may be repeated."""
    table = network.model.language_model.embed_tokens
    device = table.weight.device
    suppressed = torch.tensor(sorted({*prompt.vocabulary.specials()} - {*prompt.ends}), device=device)
    while groups := [group for group in groups if any(line.result is None for line in group.lines)]:
        lines = [line for group in groups for line in group.lines]
        for group in groups:
            group.past.advance()
        tokens, positions = torch.tensor(
            [[(each.latest, each.position)] for each in lines], device=device
        ).unbind(-1)
        states = hidden_states(network, table(tokens), positions, [group.past for group in groups])
        log_probs = log_probabilities(network.lm_head(states[:, 0])).index_fill_(-1, suppressed, -math.inf)
        top = log_probs.topk(_CANDIDATES if break_loops else 1)
        for line, scores, choices in zip(lines, top.values.tolist(), top.indices.tolist(), strict=True):
            if line.result is None:
                line.advance(list(zip(scores, choices, strict=True)), prompt.ends, break_loops)
