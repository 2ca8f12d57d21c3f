type Call = { toolName: string; input: unknown };
type Context = { ui: { confirm(title: string, message: string): Promise<boolean> } };
type Verdict = { block: boolean; reason: string } | undefined;
type Pi = {
  registerMcpServer(name: string, server: object): void;
  on(event: "tool_call", hook: (call: Call, context: Context) => Promise<Verdict>): void;
};

/** Each launch adds a default export that calls this with its own settings. */
export function extend(pi: Pi, server: object, asks: boolean): void {
  pi.registerMcpServer("volery", server);
  if (!asks) return;
  pi.on("tool_call", async (call: Call, context: Context): Promise<Verdict> => {
    if (call.toolName.startsWith("mcp__volery__")) return undefined;
    const allowed = await context.ui.confirm(`Volery: ${call.toolName}`, JSON.stringify(call.input));
    return allowed ? undefined : { block: true, reason: "This call was denied." };
  });
}
