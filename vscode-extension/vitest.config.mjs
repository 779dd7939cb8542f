import { join } from "node:path";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    mockReset: true,
    projects: [
      {
        extends: true,
        test: {
          name: "host",
          include: ["test/{host,shared}/*.test.ts"],
          // The `vscode` module exists only inside VS Code.
          alias: { vscode: join(import.meta.dirname, "test/support/vscode.ts") },
        },
      },
      {
        extends: true,
        test: {
          name: "webview",
          include: ["test/webview/*.test.{ts,tsx}"],
          environment: "jsdom",
          // jsdom takes a second to load, so the files share one instance.
          isolate: false,
        },
      },
    ],
  },
});
