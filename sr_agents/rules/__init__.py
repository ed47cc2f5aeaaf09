"""One learning rule a file, each with its agent."""
