"""The flow logs of cloud providers."""
