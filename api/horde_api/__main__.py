"""`python -m horde_api` is the `horde` command."""

from horde_api.cli import main

if __name__ == "__main__":
    main()
