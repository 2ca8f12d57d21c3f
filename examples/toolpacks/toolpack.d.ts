// What a toolpack's modules are given. For editors and type checkers; nothing loads it.

export type Priority = "P0" | "P1" | "P2" | "P3";

export interface Result {
  output: string;
  title?: string;
  metadata?: Record<string, unknown>;
}

export type Handlers = Record<string, (input: any) => Result | Promise<Result>>;

export interface Signal {
  kind: string;
  targetAgent?: string;
  targetChannel?: string;
  priority?: Priority;
  payload?: Record<string, unknown>;
  usefulEffect?: boolean;
  notBefore?: Date | string | number;
  status?: "pending" | "closed";
}

export interface Message {
  sender?: string;
  recipient?: string;
  channel?: string;
  priority?: Priority;
  body: string;
}

export interface Agent {
  id: string;
  project: string;
  displayName: string;
  role: string;
  status: "quiet" | "running" | "failed";
  model: string;
  tools: string[];
  activeActivationId: string | null;
  modelAlive: boolean;
  updatedAt: string;
}

export interface Store {
  project: string;
  paths: { root: string };
  config(): Record<string, any>;
  listAgents(): Agent[];
  projectStats(): Record<string, number>;
  sendMessage(message: Message): Message & { id: string; createdAt: string };
}

export interface RunnerContext {
  project: string;
  toolpackId: string;
  agentId: string;
  activationId: string;
  workspace: string;
  callSupport(tool: string, input: unknown): Promise<Result>;
  recordSignal(signal: Signal): Promise<void>;
}

export interface EntryContext {
  project: string;
  toolpackId: string;
  store: Store;
  recordSignal(signal: Signal): void;
}

export interface SupportContext extends EntryContext {
  agent: Agent;
  activationId: string;
}

export interface HookContext extends EntryContext {
  now: string;
  agents: Agent[];
  hasPendingSignals(): boolean;
  hasPendingSignalsForAgent(id: string, includeNotReady?: boolean): boolean;
}
