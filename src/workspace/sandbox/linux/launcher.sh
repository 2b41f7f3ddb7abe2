# Starts the commands of one sandbox. sedulo sends this text and then a line that calls `launch` for each command.
# It reads the reports, each of which is a command's number, a word and a value, from the same socket.
exec 3>&1 4<&- 5<&- 6<&- 7<&- >/dev/null 2>&1
# With job control, each command gets a process group of its own.
set -m
# The input closes even if sedulo is ended by `kill -9`.
trap 'for group in $(jobs -p); do kill -s KILL -- "-$group"; done' EXIT

# The arguments are the command's number, the pipe for its output, its folder, the shell and the script.
launch() {
    (
        # A script may signal its whole group, and its status must still be reported.
        trap : HUP INT QUIT TERM USR1 USR2
        exec 4>"$2"
        (
            exec >&4 2>&4 4>&-
            echo "$1 started $BASHPID" >&3
            cd -- "$3" || exit 126
            exec "$4" -c -- "$5" 3>&-
        )
        echo "$1 ended $?" >&3
        kill -s KILL 0
    ) </dev/null &
    echo "$1 group $!" >&3
}

echo ready >&3
