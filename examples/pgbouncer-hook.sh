#!/bin/sh
# Drives PgBouncer through a switch. Give it as all three hooks: pgbouncer-hook.sh CONSOLE NAME FOLDER
#
# CONSOLE is the URL of the admin console, and NAME the database as PgBouncer's clients call it.
# FOLDER holds source.ini and target.ini, each with NAME's line for one side, and current.ini,
# which pgbouncer.ini includes under [databases].
set -eu
console=$1 name=$2 folder=$3

ask() {
    psql --no-psqlrc --quiet --no-align --set=ON_ERROR_STOP=1 --command="$1" "$console"
}

is_paused() {
    databases=$(ask 'SHOW DATABASES') || exit 1
    echo "$databases" | NAME=$name awk -F'|' '
        NR == 1 { for (i = 1; i <= NF; i++) if ($i == "paused") column = i }
        NR > 1 && $1 == ENVIRON["NAME"] && $column == 1 { found = 1 }
        END { exit !found }'
}

if [ "$SEGUE_HOOK" = before-pause ]; then
    ask "PAUSE \"$name\""
    exit
fi

if [ "$SEGUE_HOOK" = after-switch ]; then
    if [ "$SEGUE_DIRECTION" = forward ]; then side=target; else side=source; fi
    ln -sf "$side.ini" "$folder/current.ini"
    ask RELOAD
fi
# A hook may run again, and resuming twice is an error.
if is_paused; then ask "RESUME \"$name\""; fi
