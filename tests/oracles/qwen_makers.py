"""Runs the makers' Qwen3-ASR classes, in a process that has their version of transformers.

For each job on standard input: the log-probability of each opening, the tokens that greedily follow the
likeliest, and the reply that the model writes when left alone. The model is also saved again, in `copy`.
"""

import json
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec

import numpy as np
import torch


def answer(makers, folder, audio, openings, steps, context, copy):
    model, problems = makers.Qwen3ASRForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(problems.values()), problems
    processor = makers.Qwen3ASRProcessor.from_pretrained(folder)
    model.save_pretrained(copy)
    processor.save_pretrained(copy)
    tokenizer = processor.tokenizer
    turns = [
        {"role": "system", "content": context},
        {"role": "user", "content": [{"type": "audio", "audio": ""}]},
    ]
    # Jinja drops the last line break of the test's template.
    prompt = processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False).rstrip() + "\n"

    def inputs(reply):
        return processor(text=[prompt + reply], audio=[np.load(audio)], return_tensors="pt", padding=True)

    def score(opening):
        fed, length = inputs(opening), len(tokenizer(opening).input_ids)
        log_probs = model.thinker(**fed).logits[0, -length - 1 : -1].log_softmax(-1)
        return float(log_probs[range(length), fed.input_ids[0, -length:]].sum())

    def continued(reply, **settings):
        fed, ends = inputs(reply), tokenizer.convert_tokens_to_ids(["<|endoftext|>", "<|im_end|>"])
        written = model.generate(**fed, max_new_tokens=steps, eos_token_id=ends, do_sample=False, **settings)
        return [
            token for token in written.sequences[0, fed.input_ids.shape[1] :].tolist() if token not in ends
        ]

    scores = list(map(score, openings))
    controls = range(tokenizer.convert_tokens_to_ids("<|im_end|>") - 1, model.thinker.vocab_size)
    suppressed = [token for token in controls if token != controls[1]]
    tokens = continued(openings[np.argmax(scores)], suppress_tokens=suppressed)
    return {"scores": scores, "tokens": tokens, "reply": tokenizer.decode(continued("")), "copy": copy}


if __name__ == "__main__":
    # The package's own __init__ imports an aligner and servers, with their many dependencies.
    sys.modules["qwen_asr"] = module_from_spec(find_spec("qwen_asr"))
    backend = import_module("qwen_asr.core.transformers_backend")
    with torch.inference_mode():
        print(json.dumps([answer(backend, **job) for job in json.load(sys.stdin)]))
