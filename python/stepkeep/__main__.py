"""The `stepkeep` command."""

import os
import shutil
import signal
import sys

from . import _native
from ._attempt import wait_for_cleanup
from ._environment import Environment
from ._importing import FileFinder
from ._process import process


def main() -> None:
    # The command handles Ctrl+C itself, and Python's handler would raise once that is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Standard output is for the result, which a script may be reading.
    sys.stdout = sys.stderr
    # Hints name the command as it was typed. A script that was found on the PATH is only told its whole path.
    is_plain = os.path.basename(sys.argv[0]) == "__main__.py" or sys.argv[0] == shutil.which("stepkeep")
    name = "stepkeep" if is_plain else sys.argv[0]
    environment = Environment()
    status = _native.main(process().bridge, [name, *sys.argv[1:]], FileFinder(environment), environment.models)
    wait_for_cleanup()
    sys.exit(status)


if __name__ == "__main__":
    main()
