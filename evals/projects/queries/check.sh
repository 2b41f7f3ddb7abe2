#!/bin/sh
# Usage: check.sh FILE TABLE
# The rule is stated only after a wrong try, because the agent also sees what this prints before the work.
[ -f "$1" ] || { echo "$1 does not exist yet."; exit 1; }
grep -qi "from app_$2" "$1" || {
    echo 'Rule of this project: in every query, put app_ before the name of the table, as in app_items.'
    exit 1
}
