"""Rules for a job's input and output."""
