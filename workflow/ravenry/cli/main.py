"""The entry point, which turns faults into short messages and exit statuses."""

import io
import sys

from ravenry.cli.arguments import parse
from ravenry.cohort.errors import Busy, InputError

MOST_PROBLEMS = 50


def main(words: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Notes must keep their place among the progress lines, and names print in any locale.
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    options = parse(sys.argv[1:] if words is None else words)
    try:
        if options.command == "install-ants":
            from ravenry.cli.install_ants import install_ants

            return install_ants()
        from ravenry.cli.running import run_command

        return run_command(options)
    except InputError as error:
        for problem in error.problems[:MOST_PROBLEMS]:
            print(f"error: {problem}", file=sys.stderr)
        if len(error.problems) > MOST_PROBLEMS:
            print(f"error: and {len(error.problems) - MOST_PROBLEMS:,} more.", file=sys.stderr)
        return 2
    except (Busy, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
    return 1
