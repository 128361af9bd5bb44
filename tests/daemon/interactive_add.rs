//! `toolmux add` at a terminal, where it asks for what is missing.

use crate::foreign_files::fill;
use crate::support::*;

const CONFIG: &str = ".config/toolmux/config.toml";

fn command_line() -> String {
    serde_json::from_str(&fill("$LINE")).unwrap()
}

fn reply(terminal: &Terminal, dialogue: &[(&str, &str)]) {
    for (question, answer) in dialogue {
        terminal.expect(question);
        terminal.type_line(answer);
    }
}

#[test]
fn it_asks_for_the_command_the_name_and_variables_and_starts_the_server() {
    let (terminal, daemon) = (Terminal::open(), Daemon::with(""));
    let mut add = terminal.run(&daemon, r#"exec "$0" add"#);

    reply(&terminal, &[("runs the server: ", &command_line()), ("Its name", "s")]);
    reply(&terminal, &[("done): ", "A=1"), ("done): ", "")]);

    terminal.expect("works, with 4 tools");
    assert_eq!(add.exit_code(), Some(0));
    assert_eq!(daemon.environment()["env"]["A"], "1");
}

#[test]
fn it_asks_again_for_a_command_that_is_empty_or_broken_and_suggests_a_name() {
    let (terminal, home) = (Terminal::open(), Home::new(""));
    let mut add = terminal.run(&home, r#"exec "$0" add --no-start"#);

    for typed in ["", "npx 'unclosed", "npx -y @scope/server-notes 'my notes'"] {
        reply(&terminal, &[("runs the server: ", typed)]);
    }
    reply(&terminal, &[("Its name [notes]", ""), ("done): ", "")]);

    assert_eq!(add.exit_code(), Some(0));
    assert_holds(home.read(CONFIG), "[mcp_servers.notes]");
    assert_holds(home.read(CONFIG), r#"["-y", "@scope/server-notes", "my notes"]"#);
}

#[test]
fn it_says_when_the_server_does_not_start() {
    let (terminal, home) = (Terminal::open(), Home::new(""));
    let mut add = terminal.run(&home, r#"exec "$0" add named"#);

    reply(&terminal, &[("runs the server: ", "absent"), ("done): ", "")]);

    terminal.expect("`absent` was not found");
    assert_eq!(add.exit_code(), Some(6));
}

#[test]
fn ctrl_c_and_ctrl_d_write_nothing() {
    let home = Home::new("");
    let before = home.read(CONFIG);

    for (key, code) in [("\x03", None), ("\x04", Some(2))] {
        let terminal = Terminal::open();
        let mut add = terminal.run(&home, r#"exec "$0" add"#);
        reply(&terminal, &[("runs the server: ", &command_line())]);
        terminal.expect("Its name");
        terminal.press(key);

        assert_eq!(add.exit_code(), code);
        assert_eq!(home.read(CONFIG), before);
    }
}
