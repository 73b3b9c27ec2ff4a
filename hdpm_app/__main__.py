"""`python -m hdpm_app` is the same as `hdpm`."""

from hdpm_app.cli import main

if __name__ == "__main__":
    main()
