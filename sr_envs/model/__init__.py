"""The immutable description of a world: its states, transitions, rewards and geometry."""
