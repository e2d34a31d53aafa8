# trainshed run -f examples/mpi/job.yaml, on a server that has Open MPI (apt install openmpi-bin)
kind: training
name: rings-mpi
framework: mpi
replicas: 2
code: .
requirements: [mpi4py==4.1.2, numpy]
command: mpirun python train.py
hyperparameters: {steps: 300}
