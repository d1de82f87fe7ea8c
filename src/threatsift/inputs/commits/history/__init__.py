"""What surrounds the commits of a repository: their graph, their peers, and the columns that the model reads."""
