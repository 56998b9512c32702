"""Rules for training on several devices."""
