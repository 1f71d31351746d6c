"""The sandbox's first program. It hands a listening socket out, and becomes the agent.

So the proxy's port exists in the sandbox's network, while no process of ours stays there.
It runs as a script, with the standard library alone.
"""

import os
import signal
import socket
import sys


def main(descriptor: str, port: str, signals: str, *command: str) -> None:
    with (
        socket.socket(fileno=int(descriptor)) as outside,
        socket.create_server(("127.0.0.1", int(port)), backlog=socket.SOMAXCONN) as listener,
    ):
        # Bubblewrap and Python ignore these, and the agent would inherit that.
        for number in (*map(int, signals.split()), signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        socket.send_fds(outside, [b"."], [listener.fileno()])
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"seamwitness: {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(126)


if __name__ == "__main__":
    main(*sys.argv[1:])
