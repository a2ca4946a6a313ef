"""One entry for each command. Nothing is imported here, so that no command pays for another's start-up."""
