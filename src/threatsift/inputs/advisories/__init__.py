"""Advisories in the OSV format, from files, folders and archives."""
