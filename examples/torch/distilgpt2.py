"""Fine-tunes the pretrained DistilGPT2 of `pip install transformers` on a padded batch."""

import functools

import torch
from comparison import compare
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
SENTENCES = [
    "A complex number is a point in the plane, and multiplying by it turns and scales that plane.",
    "The Fourier transform turns a convolution into a product.",
]


def loss_fn(model: torch.nn.Module, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    labels = tokens.masked_fill(mask == 0, -100)
    return model(input_ids=tokens, attention_mask=mask, labels=labels).loss


def main() -> None:
    # The two engines draw different random numbers, so dropout is off.
    model = AutoModelForCausalLM.from_pretrained(NAME, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokenizer.pad_token = tokenizer.eos_token
    encoded = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    batches = [(encoded.input_ids, encoded.attention_mask)] * 5
    compare(model.train(), functools.partial(torch.optim.AdamW, lr=5e-5), loss_fn, batches)


if __name__ == "__main__":
    main()
