# trainshed run -f examples/deepspeed/job.yaml, from an environment that has torch and deepspeed
kind: training
name: rings-deepspeed
framework: deepspeed
replicas: 2
code: .
command: deepspeed train.py
hyperparameters: {steps: 300}
