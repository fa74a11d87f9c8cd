"""Lets `python -m cliptell` and `accelerate launch -m cliptell` run the command."""

from cliptell.cli import main

if __name__ == "__main__":
    main()
