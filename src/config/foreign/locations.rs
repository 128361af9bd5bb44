//! Where other clients keep their files.

use std::path::{Path, PathBuf};

use crate::config::sources::SCOPE_FILES;

const CLINE: &str = "User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json";

/// Each client's name and the user's file, which need not exist.
pub fn user_files(home: &Path, config_home: &Path) -> Vec<(&'static str, PathBuf)> {
    let apps = if cfg!(target_os = "macos") {
        &home.join("Library/Application Support")
    } else {
        config_home
    };
    vec![
        ("Claude Desktop", apps.join("Claude/claude_desktop_config.json")),
        ("Claude Code", home.join(".claude.json")),
        ("Cursor", home.join(".cursor/mcp.json")),
        ("VS Code", apps.join("Code/User/mcp.json")),
        ("VS Code", apps.join("Code/User/settings.json")),
        ("VS Code Insiders", apps.join("Code - Insiders/User/mcp.json")),
        ("VSCodium", apps.join("VSCodium/User/mcp.json")),
        ("Windsurf", home.join(".codeium/windsurf/mcp_config.json")),
        ("Cline", apps.join("Code").join(CLINE)),
        ("Cline", apps.join("Cursor").join(CLINE)),
        ("Cline", home.join(".cline/data/settings/cline_mcp_settings.json")),
        ("Gemini CLI", home.join(".gemini/settings.json")),
        ("Codex", home.join(".codex/config.toml")),
        ("opencode", config_home.join("opencode/opencode.json")),
        ("opencode", config_home.join("opencode/opencode.jsonc")),
        ("Zed", config_home.join("zed/settings.json")),
    ]
}

/// The files in which a project may name servers, ours among them.
pub fn project_files(project: &Path) -> impl Iterator<Item = PathBuf> {
    const OTHERS: [&str; 7] = [
        ".vscode/mcp.json",
        ".cursor/mcp.json",
        ".gemini/settings.json",
        ".codex/config.toml",
        ".zed/settings.json",
        "opencode.json",
        "opencode.jsonc",
    ];
    SCOPE_FILES.iter().chain(&OTHERS).map(|name| project.join(name))
}
