"""Native dependencies: fetched, built once into a cached prefix, and described to the backend."""
