"""The ACP client library that every front end uses. Importing this package loads nothing."""
