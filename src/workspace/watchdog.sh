# Ends the processes of one Unix session when its input closes, which happens even if sedulo is ended by `kill -9`.
trap '' HUP INT TERM TSTP TTIN TTOU
read -r session || exit
read -r _
for signal in TERM KILL KILL; do
    kill -s "$signal" -- "-$session"
    # Where there is no /proc, as on macOS, only that process group is ended.
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        # The fields after the program's name are its state, its parent, its group and its session.
        set -- ${line##*) }
        [ "$4" != "$session" ] || kill -s "$signal" "${line%% *}"
    done
    [ "$signal" != TERM ] || sleep 0.3
done
