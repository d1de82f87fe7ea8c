"""What a repository says of its fixes: the first release of each, and whether a branch has it."""
