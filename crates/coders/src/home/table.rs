//! What each known CLI keeps in the user's home, and the variables that it reads.

use crate::engine::CliKind;

pub(super) struct HomeLayout {
    /// Its folder, below a home.
    pub folder: &'static str,
    /// The variable that moves that folder.
    pub moved_by: &'static str,
    /// What a sandbox may read of the folder. A `*` in the last name stands for any text, so
    /// `skills/*` leaves the CLI room for skills of its own.
    pub shared: &'static [&'static str],
    /// Its settings in JSON, which are copied.
    pub settings: &'static [&'static str],
    /// Where else below a home it keeps sign-ins or histories.
    pub private: &'static [&'static str],
    /// How the names of its variables start.
    pub variables: &'static [&'static str],
}

/// Skills that several CLIs read, below a home.
pub(super) const COMMON_SKILLS: &str = ".agents/skills";

/// These name a place on this machine, or a session that the sandbox is no part of.
pub(super) const LEFT_OUT: [&str; 12] = [
    "HOME",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_TMPDIR",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_ENV_FILE",
    "CODEX_CA_CERTIFICATE",
    "CODEX_HOME",
    "CODEX_SQLITE_HOME",
    "CODEX_THREAD_ID",
    "GEMINI_CLI_HOME",
    "OPENCODE_CONFIG_DIR",
    "PI_CODING_AGENT_DIR",
];

const CLAUDE: HomeLayout = HomeLayout {
    folder: ".claude",
    moved_by: "CLAUDE_CONFIG_DIR",
    shared: &[
        "*.js",
        "*.md",
        "*.py",
        "*.sh",
        "agents/*",
        "commands/*",
        "hooks",
        "keybindings.json",
        "output-styles/*",
        "plugins/cache/*",
        "plugins/installed_plugins.json",
        "plugins/known_marketplaces.json",
        "plugins/marketplaces/*",
        "rules/*",
        "scripts",
        "skills/*",
    ],
    settings: &[],
    private: &[".claude.json"],
    variables: &[
        "ANTHROPIC_",
        "API_TIMEOUT_MS",
        "BASH_DEFAULT_TIMEOUT_MS",
        "BASH_MAX_",
        "CLAUDE_",
        "DISABLE_",
        "ENABLE_TOOL_SEARCH",
        "MAX_MCP_OUTPUT_TOKENS",
        "MAX_THINKING_TOKENS",
        "MCP_TIMEOUT",
        "MCP_TOOL_TIMEOUT",
        "MCP_CONNECT_TIMEOUT_MS",
    ],
};

const CODEX: HomeLayout = HomeLayout {
    folder: ".codex",
    moved_by: "CODEX_HOME",
    shared: &[
        "*.md",
        "agents/*",
        "hooks",
        "hooks.json",
        "plugins/cache/*",
        "prompts/*",
        "skills/*",
    ],
    settings: &[],
    private: &[],
    variables: &["CODEX_", "OPENAI_"],
};

const GEMINI: HomeLayout = HomeLayout {
    folder: ".gemini",
    moved_by: "",
    shared: &["*.md", "agents/*", "commands/*", "extensions/*", "hooks", "policies/*", "skills/*"],
    settings: &["settings.json", "antigravity-cli/settings.json"],
    private: &[],
    variables: &["GEMINI_", "GOOGLE_CLOUD_", "GOOGLE_GEMINI_", "GOOGLE_GENAI_"],
};

const OPENCODE: HomeLayout = HomeLayout {
    folder: ".config/opencode",
    moved_by: "",
    shared: &[
        "*.md",
        "agent/*",
        "agents/*",
        "command/*",
        "commands/*",
        "node_modules",
        "plugin/*",
        "plugins/*",
        "skill/*",
        "skills/*",
        "tool/*",
        "tools/*",
    ],
    settings: &["config.json", "opencode.json", "opencode.jsonc"],
    private: &[".local/share/opencode"],
    variables: &["OPENCODE_"],
};

const PI: HomeLayout = HomeLayout {
    folder: ".pi/agent",
    moved_by: "PI_CODING_AGENT_DIR",
    shared: &["*.md", "extensions/*", "git/*", "npm", "prompts/*", "skills/*", "themes/*"],
    settings: &["settings.json", "models.json", "mcp.json"],
    private: &[],
    variables: &["PI_"],
};

pub(super) const ALL: [&HomeLayout; 5] = [&CLAUDE, &CODEX, &GEMINI, &OPENCODE, &PI];

pub(super) fn of(kind: CliKind) -> Option<&'static HomeLayout> {
    match kind {
        CliKind::Claude => Some(&CLAUDE),
        CliKind::Codex => Some(&CODEX),
        CliKind::Gemini | CliKind::Antigravity => Some(&GEMINI),
        CliKind::OpenCode => Some(&OPENCODE),
        CliKind::Pi => Some(&PI),
        CliKind::Acp | CliKind::Command => None,
    }
}
