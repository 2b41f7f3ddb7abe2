#!/bin/sh
# Apple's mktemp prefers a folder of the system's to $TMPDIR, and commands cannot write there. So this gives it a template.
flags='' prefix=tmp
while getopts :dqut: option; do
    case $option in
    t) prefix=$OPTARG ;;
    d | q | u) flags="$flags -$option" ;;
    *) exec /usr/bin/mktemp "$@" ;;
    esac
done
[ "$OPTIND" -gt $# ] || exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp $flags "${TMPDIR%/}/$prefix.XXXXXXXXXX"
