"""From a project to its distributions: SDKs, native dependencies, the build pipeline, and init."""
