# The server, for the Helm chart. From the repository's root:
#
#   podman build -f deploy/containers/server.Containerfile -t REGISTRY/trainshed:VERSION .
#
# Another base needs Python 3.11 or later, glibc and ldd: the server copies its Python, with its libraries, for pods.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# The base comes without compiled modules, and no pod can write any, so each would compile them at its start.
RUN --mount=type=bind,target=/source \
    python3 -c "import compileall, os, re; compileall.compile_dir(os.path.dirname(os.__file__), quiet=2, rx=re.compile('/tests?/'))" \
    && python3 -m venv /opt/trainshed \
    && /opt/trainshed/bin/pip install --quiet --no-cache-dir --disable-pip-version-check \
        '/source[kubernetes,postgresql,tensorboard]'

ENV PATH=/opt/trainshed/bin:$PATH TRAINSHED_HOME=/var/lib/trainshed/home HOME=/tmp
USER 1000:1000
EXPOSE 8470 8471
CMD ["trainshed", "server", "run", "--host=0.0.0.0", "--port=8470"]
