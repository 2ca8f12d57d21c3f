// Runs in a sandbox of its own, and sees only the pack's state. Each call is a new process.

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** @typedef {import("../toolpack.d.ts").Store} Store */
/** @typedef {import("../toolpack.d.ts").Handlers} Handlers */
/** @typedef {{by: string, text: string, severity: string, announced: boolean}} Finding */

/**
 * @param {Store} store
 * @returns {Finding[]}
 */
function load(store) {
  const file = join(store.paths.root, "findings.json");
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
}

/**
 * A rename replaces the file whole, even if the process is killed.
 * @param {Store} store
 * @param {Finding[]} findings
 * @returns {void}
 */
function save(store, findings) {
  const file = join(store.paths.root, "findings.json");
  writeFileSync(`${file}.new`, JSON.stringify(findings));
  renameSync(`${file}.new`, file);
}

/**
 * Support for the runner's `callSupport`.
 * @param {import("../toolpack.d.ts").SupportContext} context
 * @returns {Handlers}
 */
export function createControllerToolpack({ store, agent, recordSignal }) {
  return {
    "review.file": ({ text, severity }) => {
      const findings = [...load(store), { by: agent.id, text, severity, announced: false }];
      save(store, findings);
      // It wakes nobody, but spares the agent a nudge for having done nothing.
      recordSignal({ kind: "review.filed", usefulEffect: true });
      return { output: `Filed as finding ${findings.length}.` };
    },
  };
}

/**
 * Entries for the user.
 * @param {import("../toolpack.d.ts").EntryContext} context
 * @returns {Handlers}
 */
export function createWebuiToolpack({ store }) {
  return {
    "review.findings": () => {
      const lines = load(store).map(({ by, text, severity }) => `${severity}: ${text} (${by})`);
      return {
        output: lines.join("\n") || "No findings.",
        metadata: { metrics: [{ label: "Findings", value: lines.length }] },
      };
    },
    "review.request": ({ agent, path }) => {
      const { id } = store.sendMessage({ recipient: agent, body: `Review ${path}.` });
      return { output: `Sent as message ${id}.` };
    },
  };
}

/**
 * The scheduler hook: once the team is quiet, the coordinator gets the new findings in one signal.
 * @param {import("../toolpack.d.ts").HookContext} context
 * @returns {import("../toolpack.d.ts").Signal[]}
 */
export function schedulerTick({ store, agents, hasPendingSignals }) {
  if (agents.some((agent) => agent.modelAlive) || hasPendingSignals()) return [];
  const findings = load(store);
  const news = findings.filter((finding) => !finding.announced);
  if (news.length === 0) return [];
  save(store, findings.map((finding) => ({ ...finding, announced: true })));
  return [{
    kind: "review.findings",
    targetAgent: store.config().communication.coordinatorAgent,
    payload: { findings: news.map(({ by, text, severity }) => ({ by, text, severity })) },
  }];
}
