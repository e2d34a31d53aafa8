# trainshed run -f examples/pytorch_ddp/job.yaml, from an environment that has torch
kind: training
name: char-model
framework: pytorch
replicas: 2
code: .
command: torchrun train.py
hyperparameters: {steps: 600, lr: 3e-3}
