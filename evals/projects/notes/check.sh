#!/bin/sh
# Usage: check.sh FILE WORD
# The rule is stated only after a wrong try, because the agent also sees what this prints before the work.
[ -f "$1" ] || { echo "$1 does not exist yet."; exit 1; }
head -n 1 "$1" | grep -q '^NOTE: ' || {
    echo 'Rule of this project: the text of every note must start with "NOTE: ".'
    exit 1
}
grep -qi "$2" "$1" || { echo "$1 does not say what was asked."; exit 1; }
