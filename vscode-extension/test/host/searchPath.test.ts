import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { refreshSearchPath } from "../../src/host/searchPath";

test("a directory that the profile adds is prepended once, and a missing shell is ignored", async () => {
  const home = mkdtempSync(join(tmpdir(), "search-path-"));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(home, { recursive: true });
  });
  writeFileSync(join(home, ".profile"), "printf greeting; PATH=/old:/new:relative");
  vi.stubEnv("HOME", home).stubEnv("PATH", "/old").stubEnv("SHELL", join(home, "missing"));
  expect(await refreshSearchPath()).toBe(false);

  vi.stubEnv("SHELL", "/bin/sh");

  expect([await refreshSearchPath(), await refreshSearchPath()]).toEqual([true, false]);
  expect(process.env.PATH).toBe("/new:/old");
});
