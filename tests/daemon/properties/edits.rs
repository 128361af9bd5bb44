//! A config edit round-trips: the server gets what was typed, and undoing it restores the file.

use fastrand::Rng;

use super::any_text;
use crate::support::*;

const SETTINGS: &str = "# Mine.\nlazy = false # for now\n\n# The first.\n[mcp_servers.kept]\ncommand = 'x'   # as it was\nenabled = false\n";
const PROJECT: &str = "// Mine.\n{\n  \"mcpServers\": {\n    /* The first. */\n    \"there\": { \"command\": \"x\", \"disabled\": true }\n  }\n}\n";

#[test]
fn an_added_server_runs_as_typed_and_removing_it_restores_the_file() {
    let (python, script) = server_command(&[]);
    for seed in 0..4 {
        let mut dice = Rng::with_seed(seed);
        let (scope, file, before) = match seed % 2 {
            0 => ("user", ".config/toolmux/config.toml", SETTINGS),
            _ => ("local", ".mcp.json", PROJECT),
        };
        let before = before.replace('\n', if seed < 2 { "\n" } else { "\r\n" });
        let daemon = Daemon::with("");
        daemon.write(file, &before);
        let args: Vec<_> = (0..12).map(|_| any_text(&mut dice)).collect();
        let value: String = (0..12).map(|_| any_text(&mut dice)).collect();
        let entry = json!({"command": python, "args": ([&script[..], &args].concat()), "env": {"ODD": value}});

        daemon.run(&["add-json", "--scope", scope, "s", &entry.to_string()]).ok();
        daemon.run(&["disable", "s"]).ok();
        daemon.run(&["enable", "s"]).ok();

        let seen = daemon.environment();
        assert_eq!(
            (&seen["args"], &seen["env"]["ODD"]),
            (&json!(args), &json!(value)),
            "seed {seed}"
        );
        daemon.run(&["remove", "s"]).ok();
        assert_eq!(daemon.read(file), before, "seed {seed}");
    }
}
