#!/usr/bin/env bash
# Runs a command that uses podman, and leaves no image, container or cgroup behind. It sets TEST_CONTAINERS.
set -euo pipefail

if ! command -v podman >/dev/null; then
    echo "Skipped: podman is not installed."
    exit "$([ -z "${CI:-}" ] && echo 0 || echo 1)"
fi

sandbox="$(dirname "$0")/../../../shared/cluster/sandbox.sh"
folder=$(mktemp -d)
trap 'exit 130' INT TERM

# The sandbox is a throw-away host with no route out. It needs root and cgroup v1.
if [ -x "$sandbox" ] && ((EUID == 0)) && [ -d /sys/fs/cgroup/memory ]; then
    name="podman-$$-$RANDOM"
    export CLUSTER_DIR=$folder NO_KUBELET=1
    trap '"$sandbox" "$name" down; rm -rf "$folder"' EXIT
    "$sandbox" "$name" up
    TEST_CONTAINERS=with-cgroups "$sandbox" "$name" run "$@"
    exit
fi

export CONTAINERS_CONF=$folder/containers.conf CONTAINERS_STORAGE_CONF=$folder/storage.conf
cat >"$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "overlay"
runroot = "$folder/run"
graphroot = "$folder/images"
rootless_storage_path = "$folder/images"
END
cat >"$CONTAINERS_CONF" <<END
[containers]
cgroups = "disabled"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = "$folder/tmp"
END
chmod 711 "$folder" # a container's own root user must reach its files
trap 'podman rm --all --force --time 0 >/dev/null; podman rmi --all --force >/dev/null; rm -rf "$folder"' EXIT
TEST_CONTAINERS=without-cgroups "$@"
