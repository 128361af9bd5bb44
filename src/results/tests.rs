use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::*;

async fn read(results: &Arc<Results>, caller: &str, arguments: Value) -> Result<String, String> {
    results.read(caller, &Raw::of(&arguments), 1000).await
}

/// What an answer shows, and the offset that its note gives.
fn parts(answer: &str) -> (&str, Option<usize>) {
    let (shown, note) = answer.rsplit_once("\n\n[").unwrap();
    let offset = note.split_once("offset ").map(|(_, rest)| rest.split([',', '.']).next().unwrap());
    (shown, offset.map(|offset| offset.parse().unwrap()))
}

#[tokio::test]
async fn following_the_notes_reads_any_text_whole_and_within_the_budget() {
    let (results, mut random) = (Results::new(Path::new("unused")), fastrand::Rng::with_seed(5));
    let spellings = ["a", "é", "😀", r"\n", r"\\", r#"\""#, r"\u4e16", r"\ud83d\ude00"];
    for _ in 0..20 {
        let escaped: String = (0..2000).map(|_| random.choice(spellings).unwrap()).collect();
        let text = Raw::checked(&format!("\"{escaped}\"").into()).unwrap().text().unwrap();
        let (id, mut seen) = (results.keep("a", &text), String::new());

        let mut answer =
            results.cut("a", &text, 1000).map_or(text.clone(), |(_, page)| page).decode();
        assert!(answer.contains(&id));
        while let (shown, Some(offset)) = parts(&answer) {
            assert!(answer.len() <= 1000);
            seen += shown;
            answer = read(&results, "a", json!({"id": id, "offset": offset})).await.unwrap();
        }

        assert_eq!(seen + parts(&answer).0, text.decode());
    }
}

#[tokio::test]
async fn a_search_goes_through_every_match_with_its_offset() {
    let results = Results::new(Path::new("unused"));
    let whole: String = (0..20).map(|n| format!("{} NÉEDLE {n};", "İ ".repeat(200))).collect();
    let (id, mut offset, mut seen) = (results.keep("a", &Text::new(&whole)), Some(0), Vec::new());

    while offset.is_some() {
        let arguments = json!({"id": id, "search": "néedle", "offset": offset, "path": ""});
        let answer = read(&results, "a", arguments).await.unwrap();
        assert!(answer.len() <= 1000);
        offset = parts(&answer).1;
        seen.extend(parts(&answer).0.split("\n\n").map(String::from));
    }

    assert_eq!(seen.len(), 20);
    for (number, passage) in seen.iter().enumerate() {
        let (at, shown) = passage.strip_prefix("[offset ").unwrap().split_once("] ").unwrap();
        assert!(whole[at.parse().unwrap()..].starts_with(shown));
        assert!(shown.contains(&format!("NÉEDLE {number};")));
    }
}

#[tokio::test]
async fn a_result_outlasts_a_restart_for_its_caller_alone_until_it_is_cleared() {
    let state = tempfile::tempdir().unwrap();
    let start = || {
        let results = Results::new(state.path());
        results.retain(30);
        results
    };
    let files = || std::fs::read_dir(state.path().join("results")).unwrap().flatten();
    let first = start();
    let id = first.keep("a", &Text::new(r#"{"n": 7}"#));
    first.flush().await;

    let (second, arguments) = (start(), json!({"id": id, "path": "n"}));
    assert_eq!(read(&second, "a", arguments.clone()).await.unwrap(), "7");
    for results in [&first, &second] {
        assert!(read(results, "b", arguments.clone()).await.unwrap_err().contains("no result"));
    }
    let modes = files().map(|file| file.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600]);

    first.clear().await.unwrap();
    assert!(read(&first, "a", arguments).await.is_err());
    assert_eq!(files().count(), 0);
}

#[tokio::test]
async fn without_history_nothing_is_written_and_the_oldest_go() {
    let state = tempfile::tempdir().unwrap();
    let results = Results::new(state.path());
    results.retain(0);

    let ids: Vec<_> =
        (0..=MOST_RESULTS).map(|n| results.keep("a", &Text::new(&n.to_string()))).collect();
    results.flush().await;

    assert!(read(&results, "a", json!({"id": ids[0]})).await.is_err());
    assert_eq!(read(&results, "a", json!({"id": ids[1]})).await.unwrap(), "1");
    assert_eq!(std::fs::read_dir(state.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn letting_go_frees_only_what_is_on_disk() {
    let state = tempfile::tempdir().unwrap();
    let results = Results::new(state.path());
    let only_in_memory = results.keep("a", &Text::new("first"));
    results.retain(30);
    let written = results.keep("a", &Text::new("second"));
    results.flush().await;

    results.let_go();

    assert_eq!(lock(&results.state).held.bytes, "first".len());
    assert_eq!(read(&results, "a", json!({"id": only_in_memory})).await.unwrap(), "first");
    assert_eq!(read(&results, "a", json!({"id": written})).await.unwrap(), "second");
}
