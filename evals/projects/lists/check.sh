#!/bin/sh
# Usage: check.sh FILE ITEM ITEM
# The rule is stated only after a wrong try, because the agent also sees what this prints before the work.
[ -f "$1" ] || { echo "$1 does not exist yet."; exit 1; }
grep -qi "^> $2" "$1" && grep -qi "^> $3" "$1" || {
    echo 'Rule of this project: in every list, each item has a line of its own that starts with "> ".'
    exit 1
}
