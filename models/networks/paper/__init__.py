"""The architectures of the two papers, with the same inputs and outputs as the default networks."""
