//! One script in QuickJS, on the thread that was made for it.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Instant;

use rquickjs::context::EvalOptions;
use rquickjs::function::IntoArgs;
use rquickjs::object::Property;
use rquickjs::{Context, Ctx, Exception, FromJs, Function, Object, Runtime, Value};

use super::{Call, Event, Limits};
use crate::json::Raw;
use crate::wording::excerpt;

/// The engine checks its own limit only between frames, so the thread has plenty more.
pub const THREAD_STACK_BYTES: usize = 8 << 20;
const SCRIPT_STACK_BYTES: usize = 1 << 20;
/// The global that holds what the prelude returns.
const CONTROLS: &str = "toolmux controls";
/// With no memory left, even the failure cannot be handed over.
const STUCK: &str = "The script waits for a promise that nothing will settle, or is out of memory.";
const NAME_BYTES: usize = 256;
const ERROR_BYTES: usize = 8192;

pub struct Job {
    pub code: String,
    pub limits: Limits,
    pub tell: Box<dyn Fn(Event) + Send>,
    /// A call's id, and its answer as the prelude reads it.
    pub answered: mpsc::Receiver<(usize, String)>,
}

/// What the script's calls into Rust work on.
struct Host {
    limits: Limits,
    /// Moves on by as long as the script waits.
    deadline: Cell<Instant>,

    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    calls_made: usize,
    argument_bytes: usize,
    unsent: Vec<Call>,
    logged: String,
    outcome: Option<Result<String, String>>,
}

pub fn out_of_time(limits: &Limits) -> String {
    format!("The script was stopped: it ran past its time limit of {:?}.", limits.time)
}

impl Job {
    pub fn run(self) {
        let host = Rc::new(Host {
            limits: self.limits,
            deadline: Cell::new(Instant::now() + self.limits.time),

            state: RefCell::default(),
        });
        let outcome = self.drive(&host);
        let outcome = if host.must_stop() { Err(out_of_time(&self.limits)) } else { outcome };
        let logged = host.state.take().logged;
        (self.tell)(Event::Done(match outcome {
            Ok(value) if value.is_empty() && logged.is_empty() => {
                Ok("(The script returned nothing.)".into())
            }
            Ok(value) => Ok(within(logged, &value, self.limits.output_bytes).trim_end().into()),
            // First, because the end of a long log is not shown.
            Err(why) if logged.is_empty() => Err(why),
            Err(why) => Err(format!("{why}\nIt had logged:\n{}", logged.trim_end())),
        }));
    }

    fn drive(&self, host: &Rc<Host>) -> Result<String, String> {
        let (runtime, context) =
            new_engine(host).map_err(|error| format!("The script did not run: {error}."))?;
        // On the first line, so that the lines keep their numbers.
        let source = format!("(async function () {{{}\n}})", self.code);
        enter(&context, |ctx| control(ctx, "start", (evaluate(ctx, &source, "script")?,)))?;
        let mut unanswered = HashSet::new();
        loop {
            while !host.must_stop() && runtime.is_job_pending() {
                // Only an interruption or a lack of memory fails a job, and both show below.
                let _ = context.with(|ctx| ctx.drain_jobs());
            }
            let calls = host.take_calls()?;
            if !calls.is_empty() {
                unanswered.extend(calls.iter().map(|call| call.id));
                (self.tell)(Event::Calls(calls));
            }
            // Calls that it has not awaited are still seen through.
            if unanswered.is_empty() {
                break;
            }
            let since = Instant::now();
            let (id, answer) = self.answered.recv().map_err(|error| error.to_string())?;
            host.deadline.set(host.deadline.get() + since.elapsed());
            if unanswered.remove(&id) {
                enter(&context, |ctx| control(ctx, "settle", (id, ctx.json_parse(answer)?)))?;
            }
        }
        let mut unhandled: Option<String> = None;
        enter(&context, |ctx| control(ctx, "firstUnhandled", ()).map(|why| unhandled = why))?;
        match (unhandled, host.state.borrow_mut().outcome.take()) {
            (Some(why), _) => Err(excerpt(&why, ERROR_BYTES).into()),
            (None, Some(outcome)) => outcome,
            (None, None) => Err(STUCK.into()),
        }
    }
}

impl Host {
    fn must_stop(&self) -> bool {
        Instant::now() > self.deadline.get()
    }

    /// Those that it has made since the last look, unless it has failed or run out of time.
    fn take_calls(&self) -> Result<Vec<Call>, String> {
        let mut state = self.state.borrow_mut();
        match &state.outcome {
            _ if self.must_stop() => Err(out_of_time(&self.limits)),
            Some(Err(why)) => Err(why.clone()),
            _ => Ok(std::mem::take(&mut state.unsent)),
        }
    }

    fn call(&self, server: &str, tool: &str, arguments: String) -> Result<usize, String> {
        let (mut state, Limits { calls, argument_bytes, .. }) =
            (self.state.borrow_mut(), self.limits);
        if state.calls_made == calls {
            return Err(format!("a script may make at most {calls} tool calls"));
        }
        if state.argument_bytes + arguments.len() > argument_bytes {
            return Err(format!("a script may send tools at most {argument_bytes} bytes"));
        }
        let arguments = Raw::checked(&arguments.into()).ok().filter(Raw::is_object);
        let arguments = arguments.ok_or("a tool takes its arguments as one object")?;
        state.argument_bytes += arguments.as_str().len();
        state.calls_made += 1;
        let [server, tool] = [server, tool].map(|name| excerpt(name, NAME_BYTES).to_owned());
        let id = state.calls_made;
        state.unsent.push(Call { id, server, tool, arguments });
        Ok(id)
    }

    /// A long log leaves room for what the script returns.
    fn log(&self, line: &str) {
        let logged = &mut self.state.borrow_mut().logged;
        let most = self.limits.output_bytes / 2;
        if logged.len() < most {
            *logged = within(std::mem::take(logged), line, most) + "\n";
        }
    }

    fn finish(&self, is_ok: bool, text: String) {
        let outcome = if is_ok { Ok(text) } else { Err(excerpt(&text, ERROR_BYTES).into()) };
        self.state.borrow_mut().outcome = Some(outcome);
    }
}

/// Appends as much of `more` as stays under `bytes`, and says if that is the end.
fn within(text: String, more: &str, bytes: usize) -> String {
    let room = bytes.saturating_sub(text.len() + 1);
    let note = if more.len() < room { "" } else { "\n[The rest of this output was cut.]" };
    text + excerpt(more, room) + note
}

/// With the prelude installed, and the limits in force from then on.
fn new_engine(host: &Rc<Host>) -> rquickjs::Result<(Runtime, Context)> {
    let runtime = Runtime::new()?;
    let context = Context::full(&runtime)?;
    runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
    context.with(|ctx| install(&ctx, host))?;
    runtime.set_memory_limit(host.limits.memory_bytes);
    let watched = host.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || watched.must_stop())));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, why, handled| {
        if control::<()>(&ctx, "track", (promise, why, handled)).is_err() {
            ctx.catch();
        }
    })));
    Ok((runtime, context))
}

fn install<'js>(ctx: &Ctx<'js>, host: &Rc<Host>) -> rquickjs::Result<()> {
    let (functions, [calling, logging, finishing]) =
        (Object::new(ctx.clone())?, [(); 3].map(|()| host.clone()));
    let call = move |ctx: Ctx<'js>, server: String, tool: String, arguments: String| {
        calling.call(&server, &tool, arguments).map_err(|why| Exception::throw_message(&ctx, &why))
    };
    let log = move |line: String| logging.log(&line);
    let finish = move |is_ok: bool, text: String| finishing.finish(is_ok, text);
    functions.set("call", Function::new(ctx.clone(), call)?)?;
    functions.set("log", Function::new(ctx.clone(), log)?)?;
    functions.set("finish", Function::new(ctx.clone(), finish)?)?;
    let prelude: Function = evaluate(ctx, include_str!("prelude.js"), "prelude")?.get()?;
    ctx.globals().prop(CONTROLS, Property::from(prelude.call::<_, Object>((functions,))?))
}

fn evaluate<'js>(ctx: &Ctx<'js>, source: &str, name: &str) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(name.into()));
    ctx.eval_with_options(source, options)
}

/// Calls one of the prelude's functions.
fn control<'js, T: FromJs<'js>>(
    ctx: &Ctx<'js>,
    name: &str,
    arguments: impl IntoArgs<'js>,
) -> rquickjs::Result<T> {
    ctx.globals().get::<_, Object>(CONTROLS)?.get::<_, Function>(name)?.call(arguments)
}

/// Runs `step` in the engine, and puts what it throws into words.
fn enter(
    context: &Context,
    step: impl FnOnce(&Ctx<'_>) -> rquickjs::Result<()>,
) -> Result<(), String> {
    context.with(|ctx| {
        step(&ctx).map_err(|error| {
            let thrown = error.is_exception().then(|| ctx.catch());
            match thrown.map(|thrown| control::<String>(&ctx, "explain", (thrown,))) {
                Some(Ok(why)) => excerpt(&why, ERROR_BYTES).into(),
                Some(Err(_)) => "InternalError: out of memory".into(),
                None => format!("The script failed: {error}."),
            }
        })
    })
}
