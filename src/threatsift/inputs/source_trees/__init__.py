"""The files of a branch, a folder or a tarball, with Debian's patches applied."""
