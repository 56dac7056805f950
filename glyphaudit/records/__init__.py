"""The record format and its rules. Nothing here does I/O."""
