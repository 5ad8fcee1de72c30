"""`python -m detcheck`."""

from detcheck.cli import main

main()
