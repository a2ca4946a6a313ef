"""What the tests share: rigs, builders of real binaries, and independent judges."""
