"""`lsp`: a language server that is an ACP client of the broker."""
