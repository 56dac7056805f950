"""What users do, one file each. These modules load on every command, so they import numpy and torch late."""
