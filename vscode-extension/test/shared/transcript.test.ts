import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import {
  EMPTY_TRANSCRIPT,
  reduceTranscript,
  type ChatEvent,
  type Transcript,
} from "../../src/shared/transcript";
import { createAgentChunk, createCommandCall, createTurnEnd, TURN_START } from "../support/events";

const FIXTURE_DIRECTORY = new URL("../../../tests/fixtures/transcripts/", import.meta.url);
const fixtureNames = readdirSync(FIXTURE_DIRECTORY).filter((name) => name.endsWith(".json"));

test("the shared fixtures exist", () => {
  expect(fixtureNames).toContain("turns.json");
});

describe.each(fixtureNames)("%s", (name) => {
  const json = readFileSync(new URL(name, FIXTURE_DIRECTORY), "utf8");
  // Frozen, so that a reducer that modifies its arguments throws.
  const { updates, expected } = JSON.parse(json, (_key, value: unknown) =>
    Object.freeze(value),
  ) as {
    updates: ChatEvent[];
    expected: Transcript;
  };

  test("reduces to the expected transcript in one batch", () => {
    expect(reduceTranscript(EMPTY_TRANSCRIPT, updates)).toStrictEqual(expected);
  });

  test("resumes from a serialized transcript at every index, without modifying it", () => {
    for (let index = 0; index <= updates.length; index++) {
      const prefixJson = JSON.stringify(
        reduceTranscript(EMPTY_TRANSCRIPT, updates.slice(0, index)),
      );
      const prefix = JSON.parse(prefixJson) as Transcript;
      expect(reduceTranscript(prefix, updates.slice(index))).toStrictEqual(expected);
      expect(JSON.stringify(prefix)).toBe(prefixJson);
    }
  });
});

test("unchanged turns and items keep their identity", () => {
  const events = [TURN_START, createTurnEnd(), TURN_START, createCommandCall("1", "make")];
  const before = reduceTranscript(EMPTY_TRANSCRIPT, events);

  const after = reduceTranscript(before, [createAgentChunk("text")]);

  expect(after.turns[0]).toBe(before.turns[0]);
  expect(after.turns[1]).not.toBe(before.turns[1]);
  expect(after.turns[1]!.items[0]).toBe(before.turns[1]!.items[0]);
});
