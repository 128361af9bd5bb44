"""Runs gateways against the rig (../rig) and tabulates the results."""
