"""mishear's attack inside a training loop of your own, here with transcripts and the CTC loss.

python own_training.py facebook/wav2vec2-base-960h clips.csv tuned    # columns: audio, text
"""

import csv
import sys
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCTC, AutoProcessor

import mishear

name, listing, output = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
processor, model = AutoProcessor.from_pretrained(name), AutoModelForCTC.from_pretrained(name).eval()
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5)


def ctc_loss(labels, clips):
    # The extractor's normalisation, in torch: the attack's gradient has to reach the audio.
    audio = torch.nn.functional.layer_norm(clips[0], clips[0].shape)
    return model(audio[None], labels=labels).loss


for row in csv.DictReader(listing.read_text(encoding="utf-8").splitlines()):
    speech = mishear.load_audio(listing.parent / row["audio"]).resampled(16_000)
    clean = [torch.from_numpy(speech.samples)]
    loss = partial(ctc_loss, processor.tokenizer(row["text"], return_tensors="pt").input_ids)
    attacked = mishear.perturb(loss, clean, snr_db=35, steps=3)
    (loss(attacked) + loss(clean)).backward()
    optimiser.step()
    optimiser.zero_grad()

model.save_pretrained(output)
processor.save_pretrained(output)
