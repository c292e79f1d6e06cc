-- Edits a worker's Dockerfile in headless Neovim, and prints what Neovim saw as JSON.
local seen = {}

local function wait_for(what, condition)
  assert(vim.wait(120000, condition, 10), "waited in vain for " .. what)
end

local function wait_for_diagnostics(number)
  wait_for(number .. " diagnostics", function() return #vim.diagnostic.get(0) == number end)
end

vim.cmd.edit("workers/crop/Dockerfile")
wait_for("the server", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
vim.api.nvim_buf_set_lines(0, 0, 1, true, { "FROM nvidia/cuda:12.4.1-base-ubuntu22.04" })
wait_for_diagnostics(1)
local found = vim.diagnostic.get(0)[1]
seen.code = found.code
seen.marked = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.lnum, found.end_col, {})[1]

vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.hover()
wait_for("the hover", function() return vim.b.lsp_floating_preview ~= nil end)
seen.hover = vim.api.nvim_buf_get_lines(vim.fn.winbufnr(vim.b.lsp_floating_preview), 0, -1, true)

vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
wait_for_diagnostics(0)
seen.label = vim.api.nvim_buf_get_lines(0, 1, 2, true)[1]
io.stdout:write(vim.json.encode(seen))
