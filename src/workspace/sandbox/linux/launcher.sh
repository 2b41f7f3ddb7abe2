# Starts the commands of one sandbox. sedulo sends this text and then a line that calls `launch` for each command.
# It reads the reports, each of which is a command's name, a word and a value, from the same socket.
exec 3>&1 >/dev/null 2>&1
# Without job control, commands would start with SIGINT ignored.
set -m

# The arguments are the command's name, the pipe for its output, its folder, and then the words of its command line.
launch() {
    (
        exec 4>"$2"
        (
            exec >&4 2>&4 4>&-
            echo "$1 started $BASHPID" >&3
            cd -- "$3" || exit 126
            exec "${@:4}" 3>&-
        )
        echo "$1 ended $?" >&3
    ) </dev/null &
}

echo ready >&3
