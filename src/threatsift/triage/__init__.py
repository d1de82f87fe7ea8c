"""What happens to findings before they are written."""
