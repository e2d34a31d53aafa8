#!/usr/bin/env bash
# Runs a command beside a real, throw-away Kubernetes with one node, and leaves nothing behind. It sets TEST_CLUSTER.
#
#   with_cluster.sh COMMAND...                         starts a cluster, runs the command, and ends the cluster
#   CLUSTER_DIR=FOLDER with_cluster.sh COMMAND...      keeps the cluster in that folder for the next call
#   CLUSTER_DIR=FOLDER with_cluster.sh --down          ends that one
set -euo pipefail

scripts="$(cd "$(dirname "$0")/../../.." && pwd)/shared/cluster"
programs="${XDG_CACHE_HOME:-$HOME/.cache}/trainshed-tests/kubernetes"

# A kubelet rewrites the machine's kernel settings, so it runs only in the sandbox.
if [ ! -x "$scripts/sandbox.sh" ]; then
    echo "Skipped: the folder ../shared/cluster, whose sandbox holds the cluster, is missing."
    exit 0
fi
if ((EUID != 0)) || [ ! -d /sys/fs/cgroup/memory ]; then
    echo "Skipped: the cluster's sandbox needs root and cgroup v1."
    exit 0
fi
for program in containerd runc etcd catatonit busybox ip iptables openssl /usr/lib/cni/bridge \
    "$programs"/bin/{kube-apiserver,kubelet,kubectl,coredns,helm}; do
    if ! command -v "$program" >/dev/null; then
        echo "Skipped: $program is not installed. .ci/run installs it."
        exit "$([ -z "${CI:-}" ] && echo 0 || echo 1)"
    fi
done

down() {
    [ ! -e "$CLUSTER_DIR/state/$name/pid" ] || "$scripts/sandbox.sh" "$name" down
    rm -rf "$CLUSTER_DIR"/{state,images,env}
    rmdir "$CLUSTER_DIR"
}

trap 'exit 130' INT TERM
if [ -z "${CLUSTER_DIR:-}" ]; then
    CLUSTER_DIR=$(mktemp -d)
    trap down EXIT
fi
export CLUSTER_DIR
name="k8s-$(cksum <<<"$CLUSTER_DIR" | cut -d' ' -f1)"

if [ "$1" = --down ]; then
    down
    exit
fi
if [ ! -e "$CLUSTER_DIR/state/$name/pid" ]; then
    mkdir -p "$CLUSTER_DIR"
    ln -sfn "$programs" "$CLUSTER_DIR/env"
    "$scripts/images.sh" >/dev/null
    "$scripts/sandbox.sh" "$name" up
    "$scripts/sandbox.sh" "$name" run "$scripts/k8s-up.sh"
fi
# The sandbox has no route out.
TEST_CLUSTER="$CLUSTER_DIR/state/$name" HF_HUB_OFFLINE=1 "$scripts/sandbox.sh" "$name" run "$@"
