"""A module for each command, which declares its options and calls the library."""
