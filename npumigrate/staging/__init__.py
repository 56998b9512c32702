"""What a job reads and writes, and the format of the block that copies it."""
