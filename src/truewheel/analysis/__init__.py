"""From a wheel's bytes to its dependency graph, and the verdict on that graph."""
