"""Collective communication between the processes of one job."""
