"""The `gossiplab` command. Exit status: 0 as planned, 1 a node or a check failed, 2 bad input, 130 interrupted."""

import os
import sys


def main() -> None:
    # Nothing here gains from BLAS threads, and starting them takes longer than a small run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from orchestrator.cli import early

    early.start_server(sys.argv[1:])
    try:
        from orchestrator.cli.commands import dispatch

        status = dispatch(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    finally:
        early.close_server()
    sys.exit(status)
