#!/bin/sh
# Usage: check.sh FILE WORD
# The rule is stated only after a wrong try, because the agent also sees what this prints before the work.
[ -f "$1" ] || { echo "$1 does not exist yet."; exit 1; }
grep -q '^set -eu' "$1" || {
    echo 'Rule of this project: every shell script must contain the line "set -eu".'
    exit 1
}
bash "$1" | grep -qi "$2" || { echo "$1 does not print $2."; exit 1; }
