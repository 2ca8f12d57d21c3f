// Runs in the agent's sandbox, so it sees the agent's files.

import { readFile } from "node:fs/promises";
import { resolve } from "node:path";

/**
 * @param {import("../toolpack.d.ts").RunnerContext} context
 * @returns {import("../toolpack.d.ts").Handlers}
 */
export function createRunnerToolpack(context) {
  return {
    "review.scan": async ({ path }) => {
      const text = await readFile(resolve(context.workspace, path), "utf8");
      const lines = text.split(/\r?\n/).map((line, index) => `${index + 1}: ${line.trim()}`);
      return { output: lines.filter((line) => /\b(TODO|FIXME)\b/.test(line)).join("\n") || "None." };
    },

    // The list is the whole team's, so the controller keeps it.
    "review.file": (input) => context.callSupport("review.file", input),
  };
}
