"""`python -m sr_agents` is `sr-gym`."""

from sr_agents.cli import main

main()
