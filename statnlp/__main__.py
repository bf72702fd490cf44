"""Where `statnlp` and `python -m statnlp` begin."""

import gc
import signal


def main() -> None:
    # While the program loads there is nothing to clean up, so Ctrl-C may simply end it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.set_threshold(100_000)  # Importing makes many objects and no garbage.
    from statnlp._cli.main import main as run_program

    run_program()


if __name__ == "__main__":
    main()
