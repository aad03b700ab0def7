"""The `sampan` command. No numerics live here."""
