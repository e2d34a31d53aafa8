# trainshed run -f examples/tensorflow/job.yaml
kind: training
name: rings-tensorflow
framework: tensorflow
replicas: 2
requirements: [tensorflow-cpu==2.22.0]
boot_file: train.py
hyperparameters: {steps: 300}
