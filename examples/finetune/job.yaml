# Teaches a small chat model to sort help-desk tickets. README.md shows how to import the two datasets first.
kind: finetune
name: ticket-sorter
model: HuggingFaceTB/SmolLM2-135M-Instruct
dataset: tickets
parameters:
  epochs: 1
  learning_rate: 1e-3
  batch_size: 4
  gradient_accumulation_steps: 1
  cutoff_len: 128
  val_size: 0.05
  lora_rank: 16
  lora_alpha: 32
evaluate: {dataset: tickets-test}
