#!/usr/bin/env bash
# Runs a command with TEST_POSTGRESQL_URL naming a new PostgreSQL server on loopback, and removes the server after it.
# `$TEST_POSTGRESQL_CONTROL stop` and `start` let the command take that server away and bring it back.
set -euo pipefail

PATH="$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)"
if ! initdb=$(command -v initdb); then
    echo "Skipped: PostgreSQL's server (the program initdb) is not installed."
    exit "$([ -z "${CI:-}" ] && echo 0 || echo 1)"
fi

folder=$(mktemp -d)
as_owner=()
if ((EUID == 0)); then # PostgreSQL refuses to run as root
    chown postgres "$folder"
    as_owner=(runuser -u postgres --)
fi
postgres() { (cd "$folder" && "${as_owner[@]}" "$(dirname "$initdb")/$1" "${@:2}" >/dev/null); }
trap 'postgres pg_ctl stop -D data -m immediate || true; rm -rf "$folder"' EXIT

password=$(python3 -c 'import secrets; print(secrets.token_hex(16))')
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
echo "$password" >"$folder/password"
chmod a+r "$folder/password"
postgres initdb -D data -U tests --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync
cat >"$folder/control" <<END
#!/usr/bin/env bash
cd '$folder' && ${as_owner[*]} '$(dirname "$initdb")/pg_ctl' "\$1" -D data -l log -w -m immediate \\
    -o "-h 127.0.0.1 -p $port -k '$folder' -c max_connections=300" >/dev/null
END
chmod +x "$folder/control"
"$folder/control" start

export TEST_POSTGRESQL_CONTROL="$folder/control"
TEST_POSTGRESQL_URL="postgresql://tests:$password@127.0.0.1:$port" "$@"
