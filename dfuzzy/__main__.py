"""`python -m dfuzzy`."""

from dfuzzy.cli.main import main

if __name__ == "__main__":
    main()
