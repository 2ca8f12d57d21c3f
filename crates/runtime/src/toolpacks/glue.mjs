// Makes one call of a toolpack's module. The host is at the far end of two descriptors, so nothing
// that the pack prints can be taken for the protocol: a line of JSON for each request and answer.
// Requests block, because a pack's `store` is synchronous.

import { Buffer } from "node:buffer";
import { readSync, writeSync } from "node:fs";
import process from "node:process";
import { setTimeout } from "node:timers";
import { setImmediate as nextTurn } from "node:timers/promises";
import { URL } from "node:url";
import { inspect } from "node:util";

/** @typedef {Record<string, any>} Members */
/**
 * @typedef {object} Job
 * @property {"runner" | "support" | "entry" | "hook"} role
 * @property {string} module Relative to the pack's folder.
 * @property {string} name The tool or entry.
 * @property {unknown} input
 * @property {string} project
 * @property {string} toolpackId
 * @property {string} [agentId]
 * @property {string} [activationId]
 */

const TO_HOST = 3;
const FROM_HOST = 4;
const NEWLINE = 10;
/** Work that a handler did not wait for gets this long. */
const LINGER_MS = 1000;

/** @returns {any} */
function receive() {
  /** @type {Buffer[]} */
  const pieces = [];
  while (pieces.at(-1)?.at(-1) !== NEWLINE) {
    const piece = Buffer.alloc(65536);
    const length = readSync(FROM_HOST, piece, 0, piece.length, null);
    if (length === 0) process.exit(1);
    pieces.push(piece.subarray(0, length));
  }
  return JSON.parse(Buffer.concat(pieces).toString());
}

/**
 * @param {string} op
 * @param {unknown} args
 * @returns {void}
 */
function send(op, args) {
  // Cutting a string can leave half of a surrogate pair, which is not Unicode.
  const line = JSON.stringify({ op, args }, (_key, value) =>
    typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value);
  const bytes = Buffer.from(`${line}\n`);
  for (let done = 0; done < bytes.length;) done += writeSync(TO_HOST, bytes, done);
}

/**
 * @param {string} op
 * @param {unknown} [args]
 * @returns {any}
 */
function ask(op, args) {
  send(op, args);
  const answer = receive();
  if ("Err" in answer) throw new Error(answer.Err);
  return answer.Ok;
}

/**
 * Makes a member that is not there say so, where it would be `undefined`.
 * @param {string} name
 * @param {Members} members
 * @returns {Members}
 */
function closed(name, members) {
  return new Proxy(members, {
    get(target, key) {
      if (typeof key === "symbol" || key in target) return Reflect.get(target, key);
      if (key === "then" || key === "toJSON") return undefined;
      throw new Error(
        key === "db"
          ? "store.db is not available: Volery gives toolpacks no raw SQL. Keep state in files under store.paths.root"
          : `${name}.${key} is not available in Volery. There is: ${Object.keys(target).join(", ")}`,
      );
    },
  });
}

/**
 * @param {Members} signal
 * @returns {void}
 */
function recordSignal(signal) {
  ask("recordSignal", signal);
}

/**
 * One that is refused does not cost the others.
 * @param {Members[]} signals
 * @returns {void}
 */
function recordEach(signals) {
  const refusals = new Set();
  for (const signal of signals) {
    try {
      recordSignal(signal);
    } catch (error) {
      refusals.add(describe(error));
    }
  }
  if (refusals.size > 0) throw new Error([...refusals].join("; "));
}

/**
 * @param {Job} job
 * @returns {Members}
 */
function controllerContext({ project, toolpackId }) {
  const store = closed("store", {
    project,
    paths: closed("store.paths", { root: process.cwd() }),
    config: () => ask("config"),
    listAgents: () => ask("listAgents"),
    projectStats: () => ask("projectStats"),
    sendMessage: (/** @type {Members} */ message) => ask("sendMessage", message),
  });
  return { store, project, toolpackId, recordSignal };
}

/**
 * @param {Members | undefined} handlers
 * @param {Job} job
 * @returns {unknown}
 */
function handle(handlers, { name, input, toolpackId, role }) {
  if (typeof handlers?.[name] === "function") return handlers[name](input);
  if (role === "runner") throw new Error(`the runner module has no handler for ${name}`);
  return { output: `The controller of ${toolpackId} has no handler for ${name}.` };
}

/**
 * @param {Members} module
 * @param {string} name
 * @returns {(context: Members) => any}
 */
function factory(module, name) {
  const found = module[name] ?? module.default;
  if (typeof found !== "function") throw new Error(`the module must export the function ${name}`);
  return found;
}

/** @type {Record<Job["role"], (module: Members, job: Job) => Promise<unknown>>} */
const ROLES = {
  async runner(module, job) {
    const { project, agentId, activationId, toolpackId } = job;
    /** @type {(op: string, args: unknown) => Promise<unknown>} */
    const later = (op, args) => new Promise((resolve) => resolve(ask(op, args)));
    const made = await factory(module, "createRunnerToolpack")({
      project,
      agentId,
      activationId,
      toolpackId,
      workspace: process.cwd(),
      callSupport: (/** @type {string} */ tool, /** @type {unknown} */ input) => later("callSupport", { tool, input }),
      recordSignal: (/** @type {Members} */ signal) => later("recordSignal", signal),
    });
    const result = await handle(made?.tools ?? made, job);
    // A refusal that nobody awaited is reported now, and fails the call.
    await nextTurn();
    return result;
  },

  async support(module, job) {
    const context = { ...controllerContext(job), agent: ask("agent"), activationId: job.activationId };
    const made = await factory(module, "createControllerToolpack")(context);
    return typeof made?.support === "function" ? made.support(job.name, job.input) : handle(made?.tools ?? made, job);
  },

  async entry(module, job) {
    const made = await module.createWebuiToolpack?.(controllerContext(job)) ?? module.webui ?? module.default;
    if (typeof made !== "function") return handle(made?.webui ?? made?.tools ?? made, job);
    const result = await made(job.name, job.input);
    const members = Object.values(result?.tools ?? result ?? {});
    if (members.some((member) => typeof member === "function")) {
      throw new Error("the default export is a factory; export createWebuiToolpack for entries");
    }
    return result;
  },

  /** Says whether there is a hook. */
  async hook(module, job) {
    const context = {
      ...controllerContext(job),
      now: new Date().toISOString(),
      agents: ask("listAgents"),
      hasPendingSignals: () => ask("hasPendingSignals", { includeNotReady: false }),
      hasPendingSignalsForAgent: (/** @type {string} */ agent, includeNotReady = false) =>
        ask("hasPendingSignals", { agent, includeNotReady }),
    };
    const made = module.schedulerTick ?? await module.createSchedulerToolpack?.(context);
    const tick = typeof made === "function" ? made : made?.schedulerTick ?? made?.tick;
    if (typeof tick !== "function") return false;
    const result = await tick.call(made, context);
    recordEach([result?.signals ?? (Array.isArray(result) || result?.kind ? result : [])].flat());
    return true;
  },
};

/**
 * The error, and the innermost line of the pack that it came through.
 * @param {unknown} error
 * @returns {string}
 */
function describe(error) {
  if (!(error instanceof Error)) return typeof error === "string" ? error : inspect(error);
  const folder = new URL(".", import.meta.url).href;
  const frames = (error.stack ?? "").split("\n").filter((line) => !line.includes(import.meta.url));
  const place = frames.map((line) => line.split(folder)[1]?.match(/^\S+?:\d+/)?.[0]).find(Boolean);
  const cause = error.cause instanceof Error ? `: ${error.cause.message}` : "";
  const text = `${error.name === "Error" ? error.message : error}${cause}`;
  return place ? `${text} (${place})` : text;
}

/** @type {Job} */
const job = receive();
/** @returns {void} */
const giveUp = () => send("throw", "it waits for a promise that nothing can settle");
process.once("beforeExit", giveUp);
try {
  const path = job.module.split("/").map(encodeURIComponent).join("/");
  const module = await import(new URL(path, import.meta.url).href).catch((error) => {
    // Only node's own report of a syntax error says where it is.
    if (error instanceof SyntaxError) return new Promise(() => process.nextTick(() => { throw error; }));
    throw error;
  });
  send("return", await ROLES[job.role](module, job) ?? null);
} catch (error) {
  send("throw", describe(error));
}
process.off("beforeExit", giveUp);
setTimeout(() => process.exit(0), LINGER_MS).unref();
