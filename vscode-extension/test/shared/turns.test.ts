import { expect, test } from "vitest";
import { getVisibleItems } from "../../src/shared/turns";
import { createNotice, reduceToTurns, TURN_START } from "../support/events";

test("a notice replaces the one with the same noticeId in its turn only", () => {
  const turns = reduceToTurns(
    createNotice("Attempt 1", "retry"),
    createNotice("First"),
    createNotice("Second"),
    createNotice("Attempt 2", "retry"),
    TURN_START,
    createNotice("Attempt 3", "retry"),
  );

  expect(turns.map(getVisibleItems)).toMatchObject(
    [["Attempt 2", "First", "Second"], ["Attempt 3"]].map((titles) =>
      titles.map((title) => ({ update: { title } })),
    ),
  );
});
