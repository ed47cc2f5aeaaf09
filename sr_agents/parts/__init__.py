"""The pieces that rules are built from."""
