"""The learned part of `patch`: from a commit to its features, its score and its class of flaw."""
