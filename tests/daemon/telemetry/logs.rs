//! The daemon's own log.

use crate::support::*;

#[test]
fn a_requests_lines_carry_its_id_and_quote_nobody() {
    let daemon = Daemon::with(&server("s", &[]));
    let refusal = Step::json(403, json!({"error": {"message": "private"}}));
    daemon.model.script([calls(&[("write", json!({"path": "private"}))]), refusal]);

    let _chat = daemon.open_chat(
        json!({"model": "m\nforged", "messages": [{"role": "user", "content": "private"}]}),
    );
    daemon.answer(&daemon.waiting_approval(), "allow").ok();

    until("the failure is logged", || daemon.log().contains("failed"));
    let (log, id) = (daemon.log(), daemon.audit("/run").remove(0));
    let id = id.as_str().unwrap();
    assert_holds(&log, &format!("INFO [run={id}] waiting for approval"));
    assert_holds(
        &log,
        &format!("WARN [run={id}] failed: The upstream `up` refused the request (403)."),
    );
    assert!(!log.contains("private") && !log.contains("\nforged"), "{log}");
}

#[test]
fn the_journal_gets_priorities_instead_of_times() {
    let named = [("$(stat -Lc %d:%i /dev/stderr)", true), ("1:1", false)];
    for (stream, is_journal) in named {
        let home = Home::new(&server("s", &[]));
        let command = home.through_shell(&format!("JOURNAL_STREAM={stream} exec \"$0\" serve"));
        let daemon = Daemon::spawn(home, command);

        assert_eq!(daemon.chat(json!({})).status, 418);

        let log = daemon.log();
        let starts = |start: &str| log.lines().any(|line| line.starts_with(start));
        assert_eq!(
            [starts("<6>[server=\"s\"] "), starts("<4>[run="), !starts("20")],
            [is_journal; 3],
            "{log}"
        );
    }
}
