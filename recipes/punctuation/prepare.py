"""Turn the downloaded text into token ids, labels, a lexicon and starting embeddings, in one file."""

import argparse
import math
import random
from collections import Counter
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer, BertModel

from fangyan.finishing.punctuation.network import LONGEST_WORD, word_keys
from fangyan.finishing.punctuation.tokens import EXCLAMATION, NONE, STOP, is_han, tokenise, written_mark
from fangyan.finishing.punctuation.vocabulary import Vocabulary, simplified
from fangyan.text.script import to_script
from recipes.punctuation.passages import SOME_MARK
from recipes.punctuation.sources import Document, read_dictionary, read_documents, without_asides
from recipes.punctuation.variation import Varier

BERT = "google-bert/bert-base-chinese"
WORDS = 150_000


def label(line: str) -> tuple[list[str], list[int]]:
    """A line's tokens and the mark after each. Both are empty for a line that was not punctuated."""
    text = tokenise(without_asides(line))
    # Text alone does not tell an exclamation from a statement.
    marks = [STOP if mark == EXCLAMATION else mark for mark in map(written_mark, text.after)]
    for index, (token, following) in enumerate(zip(text.tokens, text.tokens[1:], strict=False)):
        if text.after[index].isspace() and is_han(token) and is_han(following):
            marks[index] = SOME_MARK  # Subtitles have a space in place of a mark.
    if not marks or not (any(marks) or 8 <= len(marks) <= 16):
        return [], []
    if marks[-1] == NONE:
        marks[-1] = SOME_MARK
    return simplified(text.tokens), marks


def encode(
    name: str, lines: list[tuple[list[str], list[int]]], vocabulary: Vocabulary
) -> dict[str, torch.Tensor]:
    """Labelled lines end to end, with the length of each."""
    ids = [each for tokens, _ in lines for each in vocabulary.encode(tokens)]
    return {
        f"{name}.ids": torch.tensor(ids, dtype=torch.int16),
        f"{name}.marks": torch.tensor([each for _, marks in lines for each in marks], dtype=torch.int8),
        f"{name}.lengths": torch.tensor([len(tokens) for tokens, _ in lines], dtype=torch.int16),
    }


def varied(sources: dict[str, dict[str, list[Document]]], varier: Varier) -> list[Document]:
    """Written-style Mandarin on all subjects. KdConv's long turns read like an encyclopedia, so they lead."""
    lines = {
        name: [line for document in parts["train"] for line in document] for name, parts in sources.items()
    }
    long = {name: [line for line in each if len(line) >= 28] for name, each in lines.items()}
    chosen = long["kdconv"] * 12 + long["reworded"] * 2 + long["laws"][::2]
    random.Random(0).shuffle(chosen)
    return [[varier.vary(line)] for line in chosen]


def lexicon(entries: list[tuple[str, int, str]], vocabulary: Vocabulary) -> dict[str, torch.Tensor]:
    known = set(vocabulary.characters)
    fit = [entry for entry in entries if len(entry[0]) <= LONGEST_WORD and known.issuperset(entry[0])]
    commonest = sorted(fit, key=lambda entry: -entry[1])[:WORDS]
    kinds = {word: (part, min(int(math.log10(count)), 4)) for word, count, part in commonest}
    classes = {kind: index for index, kind in enumerate(sorted(set(kinds.values())), 1)}
    keys, order = torch.stack([word_keys(torch.tensor(vocabulary.encode(word))) for word in kinds]).sort()
    return {
        "lexicon.keys": keys,
        "lexicon.classes": torch.tensor([classes[kind] for kind in kinds.values()], dtype=torch.uint8)[order],
    }


def bert_ids(characters: str, ids: dict[str, int]) -> torch.Tensor:
    """BERT's id for each of our tokens. A word and two numbers stand for all of their kinds."""
    names = ["[SEP]", "[UNK]", "the", "20", "1998", *characters]
    return torch.tensor(
        [ids.get(name) or ids.get(to_script(name, "hong-kong"), ids["[UNK]"]) for name in names]
    )


def bert_embeddings(vocabulary: Vocabulary) -> dict[str, torch.Tensor]:
    """BERT's embedding of each of our tokens, and whether it has one."""
    ids = AutoTokenizer.from_pretrained(BERT).get_vocab()
    rows = bert_ids(vocabulary.characters, ids)
    table = BertModel.from_pretrained(BERT).get_input_embeddings().weight.detach()
    return {"bert.embeddings": table[rows].half(), "bert.known": rows != ids["[UNK]"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--tests", type=Path, nargs="+", default=[], help="Text to keep out of training.")
    arguments = parser.parse_args()

    tests = [line for path in arguments.tests for line in path.read_text("utf-8").splitlines()]
    entries = list(read_dictionary(arguments.downloads))
    sources = read_documents(arguments.downloads, tests)
    sources["varied"] = {"train": varied(sources, Varier(entries))}
    lines = {
        f"{part}.{source}": [each for document in documents for each in map(label, document) if each[0]]
        for source, parts in sources.items()
        for part, documents in parts.items()
        if part != "test"
    }
    counts = Counter(
        token for name in lines if name.startswith("train") for tokens, _ in lines[name] for token in tokens
    )
    common = {token for token, count in counts.items() if count >= 3}
    common.update(character for word, count, _ in entries if count >= 30 for character in word)
    vocabulary = Vocabulary("".join(sorted({*simplified([each for each in sorted(common) if is_han(each)])})))

    tensors = lexicon(entries, vocabulary) | bert_embeddings(vocabulary)
    for name, labelled in lines.items():
        tensors |= encode(name, labelled, vocabulary)
        print(f"{name}: {len(labelled)} lines, {len(tensors[f'{name}.ids'])} tokens")
    save_file(tensors, arguments.output, {"characters": vocabulary.characters})


if __name__ == "__main__":
    main()
