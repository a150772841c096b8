"""`python -m harnest` is the `harnest` command."""

from harnest._cli import main

if __name__ == "__main__":
    main()
