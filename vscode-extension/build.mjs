// Fills dist/ with the extension, its webview, and the broker's wheel.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { platform } from "node:process";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });
const common = { bundle: true, minify: true, outdir: "dist", legalComments: "linked" };
await build({
  ...common,
  entryPoints: { extension: "src/host/extension.ts" },
  platform: "node",
  external: ["vscode"],
});
await build({
  ...common,
  entryPoints: [
    { in: "src/webview/main.tsx", out: "webview" },
    { in: "src/webview/styles/index.css", out: "webview" },
  ],
  loader: { ".ttf": "file" },
});
const pip = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", ".."];
execFileSync(platform === "win32" ? "py" : "python3", pip, { stdio: "inherit" });
