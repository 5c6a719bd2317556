"""The six actors and the mailbox runtime that carries their messages."""
