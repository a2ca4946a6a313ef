"""Who owns each bundled library, under what licence, and the files that say so in the wheel."""
