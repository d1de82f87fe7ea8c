"""Whether a branch, a folder or a tarball has a fix, and what it must pick if not."""
