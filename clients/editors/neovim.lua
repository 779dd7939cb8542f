-- Chat, with CodeCompanion:
require("codecompanion").setup({
  adapters = {
    acp = {
      gemini_cli = function()
        return require("codecompanion.adapters").extend("gemini_cli", {
          commands = { default = { "GEMINI_BROKER", "--acp" } },
        })
      end,
    },
  },
  interactions = { chat = { adapter = "gemini_cli" } },
})

-- Code actions, with no plugin:
vim.lsp.config("gemini", { cmd = { "GEMINI_BROKER", "lsp" }, root_markers = { ".git" } })
vim.lsp.enable("gemini")
