#!/bin/sh
# Usage: check.sh FILE NAME VALUE
# The rule is stated only after a wrong try, because the agent also sees what this prints before the work.
[ -f "$1" ] || { echo "$1 does not exist yet."; exit 1; }
grep -qix "set $2 $3 *" "$1" || {
    echo 'Rule of this project: in every .conf file, write each setting as the line "set NAME VALUE", with no = sign.'
    exit 1
}
