"""Access to the files of a session's workspace."""
