#!/bin/sh
# Starts Redis, with any further arguments. If /data/restore.rdb exists, it replaces the data, which is kept beside it.
set -eu
: "${REDIS_PASSWORD:?must not be empty}"
cd /data

# With an append-only file, Redis ignores dump.rdb. So the backup becomes the base of a new append-only file.
if [ -e restore.rdb ]; then
    if redis-check-rdb restore.rdb; then
        mkdir -p restoring
        echo 'file appendonly.aof.1.base.rdb seq 1 type b' > restoring/appendonly.aof.manifest
        mv restore.rdb restoring/appendonly.aof.1.base.rdb
    else
        mv restore.rdb damaged.rdb
        echo 'NOT RESTORED: restore.rdb is damaged, so the data stays as it was'
    fi
fi
# A step of its own, so that a start that was cut short is finished by the next.
if [ -e restoring/appendonly.aof.1.base.rdb ]; then
    [ ! -e appendonlydir ] || mv appendonlydir "$(mktemp -d before-restore-XXXXXX)"
    mv restoring appendonlydir
    echo 'RESTORED from restore.rdb'
fi

exec redis-server /etc/redis/redis.conf --requirepass "$REDIS_PASSWORD" "$@"
