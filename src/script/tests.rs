use std::sync::mpsc;

use serde_json::{Value, json};

use super::*;

/// The engine without its process, which `tests/daemon` covers.
struct Script {
    events: mpsc::Receiver<Event>,
    answers: mpsc::Sender<(usize, String)>,
}

impl Script {
    fn start(code: &str, limits: Limits) -> Self {
        let ((tell, events), (answers, answered)) = (mpsc::channel(), mpsc::channel());
        let job = engine::Job {
            code: code.into(),
            limits,
            tell: Box::new(move |event| _ = tell.send(event)),
            answered,
        };
        std::thread::Builder::new()
            .stack_size(engine::THREAD_STACK_BYTES)
            .spawn(|| job.run())
            .unwrap();
        Self { events, answers }
    }

    fn next(&self) -> Event {
        self.events.recv().unwrap()
    }

    fn answer(&self, id: usize, outcome: Result<Reply, String>) {
        let json = Writer::build(|out| write_answer(&outcome, out)).into_raw();
        let _ = self.answers.send((id, json.as_str().into()));
    }
}

/// Answers `fail` with an error, `json` with its arguments, and others with their `text`.
fn run_within(code: &str, limits: Limits) -> (Result<String, String>, Vec<Vec<String>>) {
    let (script, mut rounds) = (Script::start(code, limits), Vec::new());
    loop {
        let calls = match script.next() {
            Event::Done(outcome) => return (outcome, rounds),
            Event::Calls(calls) => calls,
        };
        rounds.push(calls.iter().map(|call| format!("{}.{}", call.server, call.tool)).collect());
        for Call { id, tool, arguments, .. } in calls.into_iter().rev() {
            let text = arguments.parse::<Value>().unwrap()["text"].take();
            let result = match tool.as_str() {
                "fail" => json!({"isError": true, "content": [{"text": "no such page"}]}),
                "json" => json!({"structuredContent": arguments}),
                _ => json!({"content": [{"text": text}]}),
            };
            script.answer(id, Reply::of(&ToolResult::read(Raw::of(&result), "")));
        }
    }
}

fn run(code: &str) -> Result<String, String> {
    run_within(code, Limits::default()).0
}

#[track_caller]
fn assert_fails(outcome: Result<String, String>, words: &str) {
    assert!(outcome.as_ref().is_err_and(|why| why.contains(words)), "{words}: {outcome:?}");
}

#[test]
fn calls_made_together_come_together_and_json_arrives_parsed() {
    let code = r#"
        const texts = ['{"n": 1}', "plain", "42", "12345678901234567890123"];
        const all = await Promise.all(texts.map((text) => tools["my files"].say({ text })));
        console.log("got", new Set([all.length]));
        return [all, JSON.parse(all[0]).n, await tools.s.json({ a: 2 })];"#;

    let (outcome, rounds) = run_within(code, Limits::default());

    let returned = r#"[[{"n":1},"plain",42,"12345678901234567890123"],1,{"a":2}]"#;
    assert_eq!(outcome, Ok(format!("got [4]\n{returned}")));
    assert_eq!(rounds, [vec!["my files.say"; 4], vec!["s.json"]]);
}

#[test]
fn failures_name_their_line_and_can_be_caught() {
    assert_fails(run("1;\nawait tools.s.fail();"), "Error: no such page (line 2)");
    assert_fails(run("console.log(7);\n\nnull.x"), "(line 3)\nIt had logged:\n7");
    assert_fails(run("1;\nlet let = ;"), "(line 2)");
    assert_fails(run("await tools.s.say('text')"), "as one object");
    assert_fails(run("await new Promise(() => {})"), "nothing will settle");
    assert_fails(run("(async () => tools.s.fail())()"), "no such page");
    let caught = run("try { await tools.s.fail() } catch (error) { return error.message }");
    assert_eq!(caught.unwrap(), "no such page");
}

#[test]
fn calls_that_are_not_awaited_are_seen_through() {
    let code = "[1, 2].forEach(async (n) => console.log((await tools.s.json({ n })).n))";

    assert_eq!(run(code).unwrap(), "2\n1");
}

#[test]
fn there_is_no_way_out() {
    let names =
        "[typeof require, typeof process, typeof fetch, typeof std, typeof os, typeof host]";

    assert_eq!(run(&format!("return new Set({names})")).unwrap(), r#"["undefined"]"#);
    assert_fails(run("await import('os')"), "could not load module");
}

#[test]
fn an_endless_script_is_stopped() {
    let limits = Limits { time: Duration::from_millis(300), ..Limits::default() };
    for code in [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {}",
        "for (;;) await 0",
        "const again = () => Promise.resolve().then(again); again()",
        "const again = () => Promise.resolve().then(() => { for (;;); }).catch(again); again()",
        "const again = () => { new Promise(() => { for (;;); }).catch(again) }; again()",
        "/(a+)+$/.test('a'.repeat(64) + 'b')",
    ] {
        assert_fails(run_within(code, limits).0, "time limit");
    }
}

#[test]
fn memory_stack_calls_and_output_are_bounded() {
    let limits =
        Limits { memory_bytes: 8 << 20, calls: 3, output_bytes: 1000, ..Limits::default() };
    let run = |code| run_within(code, limits).0;

    assert_fails(run("const all = []; for (;;) all.push(Array(9999).fill(1))"), "memory");
    assert_fails(run("let all; for (;;) all = { all }"), "memory");
    assert_fails(run("globalThis.all = []; for (;;) all = [all, {}]"), "memory");
    assert_fails(run("const down = () => down() + 1; down()"), "stack");
    assert_fails(run("JSON.parse('['.repeat(1e6))"), "stack");
    assert_fails(run("for (;;) await tools.s.json()"), "at most 3 tool calls");
    let output = run("for (let n = 0; n < 999; n++) console.log(n); return 'end'").unwrap();
    assert!(output.len() < 1000 && output.ends_with("was cut.]\nend"), "{output}");
}

#[test]
fn two_large_results_can_be_joined() {
    let rows: Vec<_> =
        (0..25_000).map(|id| json!({"id": id, "name": format!("row number {id}")})).collect();
    let text = Text::new(Raw::of(&rows).as_str());
    assert!(text.escaped().len() > 1_000_000);
    let code = "const [a, b] = await Promise.all([tools.s.a(), tools.s.b()]);
        const names = new Map(a.map((row) => [row.id, row.name]));
        return b.filter((row) => names.get(row.id).endsWith('999')).length";
    let script = Script::start(code, Limits::default());

    let Event::Calls(calls) = script.next() else { panic!("it made no call") };
    calls.iter().for_each(|call| script.answer(call.id, Ok(Reply::Text(vec![text.clone()]))));

    assert!(matches!(script.next(), Event::Done(Ok(count)) if count == "25"));
}
