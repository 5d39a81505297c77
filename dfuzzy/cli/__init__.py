"""The `dfuzzy` command: arguments, progress and messages. Heavy imports wait for a command."""
