# The packages of fine-tunes, evaluations, exports and inference. From the repository's root:
#
#   podman build -f deploy/containers/engine.Containerfile -t REGISTRY/trainshed-engine:VERSION .
#
# It holds none of Trainshed's own code, which each job is given, so it is rebuilt only when the engine's pins change.
# The base is not a slim one, because Triton and DeepSpeed compile as they run. CUDA comes with torch's wheels.
ARG BASE=python:3.11-bookworm
FROM ${BASE}

# cuda or cpu
ARG ACCELERATOR=cuda
# By the same recipe as on one machine.
RUN --mount=type=bind,source=src/trainshed/engine,target=/source/trainshed_engine \
    cd /source \
    && PIP_NO_CACHE_DIR=1 python3 -B -m trainshed_engine.environment --root /opt/engines --accelerator "$ACCELERATOR" \
    && ln -s /opt/engines/*/venv /opt/engine

# Some clusters mount NVIDIA's driver in /usr/local/nvidia.
ENV PATH=/opt/engine/bin:$PATH:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
CMD ["python3"]
