import { afterEach, expect, test, vi } from "vitest";
import type { LiveSession } from "../../src/host/brokerClient";
import { createLiveRow, createStoredRow } from "../../src/host/sessionRows";

const LIVE_SESSION: LiveSession = {
  tool: "gemini",
  session_id: "s1",
  pid: 42,
  work_dir: "/work/shop",
  state: "waiting",
  title: null,
  broker_pid: 7,
  clients: [],
};

afterEach(() => void vi.useRealTimers());

test("a broker session's row shows its state, pid and directory", () => {
  expect(createLiveRow(LIVE_SESSION)).toMatchObject({
    label: "New chat",
    description: "waiting · pid 42 · shop",
    iconPath: { id: "bell-dot" },
    contextValue: "live",
    externalTool: undefined,
  });
});

test.each([
  ["gemini", "live"],
  ["codex", "external"],
])("a terminal session of %s has the context value %s", (tool, contextValue) => {
  expect(
    createLiveRow({ ...LIVE_SESSION, tool, state: "unknown", broker_pid: null }),
  ).toMatchObject({
    label: `${tool} in a terminal`,
    description: `${tool} · pid 42 · shop`,
    contextValue,
    externalTool: tool,
  });
});

test.each([
  ["2027-01-10T11:59:30Z", "now"],
  ["2027-01-10T11:59:00Z", "1m ago"],
  ["2027-01-09T12:00:01Z", "23h ago"],
  ["2027-01-07T12:00:00Z", "3d ago"],
  ["2027-01-11T12:00:00Z", "now"],
  [undefined, "now"],
])("a session updated at %s has the age %s", (updatedAt, age) => {
  vi.setSystemTime("2027-01-10T12:00:00Z");

  const row = createStoredRow({ sessionId: "s1", cwd: "/work/shop", title: "Title", updatedAt });

  expect(row.description).toBe(`${age} · shop`);
});
