//! Writes a round as a Messages request.
//!
//! Invariant: the meaning is kept, or the request is refused by the name of what would be lost.

use sha2::{Digest, Sha256};

use super::messages::{Conversation, write_cache_mark};
use crate::json::{Object, Raw, Writer};
use crate::provider::Dialect;
use crate::transcript::{ClientTool, Mode, ToolChoice, ToolDefinition};
use crate::upstream::dialect::asks_nothing;
use crate::upstream::{Fault, Round};

/// The API needs a limit. Every current model can give this much, with the most thinking on top.
const MAX_TOKENS: u64 = 16_000;
const LEAST_BUDGET: u64 = 1024;
/// Later models decide for themselves how long to think, and refuse a budget.
const MODELS_WITH_BUDGETS: [&str; 5] = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025"];

pub fn request(round: &Round, out: &mut Writer) -> Result<(), Fault> {
    let conversation = Conversation::read(round)?;
    options(round, out)?;
    // Writing to the cache costs a quarter more, which a lone question would never earn back.
    let marks_cache = (round.has_tools() || conversation.has_history())
        && !conversation.has_cache_marks
        && round.prompt.options.get("cache_control").is_none()
        && !round.prompt.tools.iter().any(|tool| tool.raw.as_str().contains("\"cache_control\""));
    tools(round, marks_cache, out)?;
    conversation.write(marks_cache, out);
    Ok(())
}

fn options(round: &Round, out: &mut Writer) -> Result<(), Fault> {
    let given = &round.prompt.options;
    let mut config = given.object("output_config").unwrap_or_default();
    for (key, value) in round.options(given).filter(|(_, value)| !value.is_null()) {
        match key {
            "stop" if value.text().is_some_and(|stop| !stop.is_empty()) => {
                out.key("stop_sequences").list(|out| out.value(value));
            }
            "stop" if value.list().is_some_and(|stops| !stops.is_empty()) => {
                out.field("stop_sequences", value)
            }
            "response_format" => {
                format(value)?.into_iter().for_each(|format| config.set("format", format))
            }
            "service_tier" => match value.parse().unwrap_or_default() {
                "default" | "standard_only" => out.field(key, "standard_only"),
                // Its `auto` takes priority capacity where the account has any.
                "auto" | "priority" => out.field(key, "auto"),
                _ => return Err(Fault::untranslatable(key, "it has no such tier")),
            },
            "verbosity" if value.as_str() != r#""medium""# => {
                return Err(Fault::no_such_option(key));
            }
            // Written below, or about how OpenAI files a request rather than about the answer.
            "max_tokens"
            | "max_completion_tokens"
            | "reasoning_effort"
            | "output_config"
            | "user"
            | "safety_identifier"
            | "parallel_tool_calls"
            | "stream_options"
            | "store"
            | "metadata"
            | "prompt_cache_key"
            | "prompt_cache_retention"
            | "prompt_cache_options"
            | "verbosity" => {}
            _ if asks_nothing(key, value)? => {}
            _ => out.field(key, value),
        }
    }
    if let Some(user) = given.get("safety_identifier").or(given.get("user")) {
        // It refuses what looks like an address or a telephone number.
        let opaque = hex::encode(Sha256::digest(user.as_str()));
        out.key("metadata").object(|out| out.field("user_id", &opaque));
    }
    let limit = round.prompt.max_tokens().map(|tokens| tokens as u64);
    let budget = match given.object("thinking") {
        Some(own) => own.read("budget_tokens").unwrap_or(0),
        None => thinking(round, limit, &mut config, out)?,
    };
    out.field("max_tokens", &limit.unwrap_or(MAX_TOKENS.saturating_add(budget)));
    out.optional("output_config", Some(&config).filter(|config| !config.is_empty()));
    Ok(())
}

/// Gives the tokens that are set aside for it.
fn thinking(
    round: &Round,
    limit: Option<u64>,
    config: &mut Object,
    out: &mut Writer,
) -> Result<u64, Fault> {
    let refuse = |why: &str| Fault::untranslatable("reasoning_effort", why);
    let (effort, budget) = match round.prompt.options.read("reasoning_effort") {
        None | Some("none") => return Ok(0),
        Some("minimal") => ("low", LEAST_BUDGET),
        Some("low") => ("low", 2048),
        Some("medium") => ("medium", 8192),
        Some(effort @ ("high" | "xhigh" | "max")) => (effort, 16_000),
        Some(_) => return Err(refuse("it has no such level")),
    };
    if !MODELS_WITH_BUDGETS.iter().any(|part| round.model.contains(part)) {
        out.field("thinking", &Raw::literal(r#"{"type":"adaptive","display":"summarized"}"#));
        config.set("effort", Raw::of(effort));
        return Ok(budget);
    }
    if limit.is_some_and(|limit| limit <= LEAST_BUDGET) {
        return Err(refuse("this model thinks only with a limit of over 1,024 output tokens"));
    }
    let budget = budget.min(limit.unwrap_or(u64::MAX) / 2).max(LEAST_BUDGET);
    out.key("thinking").object(|out| {
        out.field("type", "enabled");
        out.field("budget_tokens", &budget);
    });
    Ok(budget)
}

fn format(format: &Raw) -> Result<Option<Raw>, Fault> {
    let format = format.object().unwrap_or_default();
    match format.object("json_schema").and_then(|mut named| named.take("schema")) {
        Some(schema) => {
            Ok(Some(Object::of([("type", Raw::of("json_schema")), ("schema", schema)]).into_raw()))
        }
        None if format.read("type") == Some("text") => Ok(None),
        None => Err(Fault::untranslatable(
            "response_format",
            "it promises JSON only for a `json_schema`",
        )),
    }
}

fn tools(round: &Round, marks_cache: bool, out: &mut Writer) -> Result<(), Fault> {
    // Calls in the history need their tools, and leaving them out would also miss the cache.
    let is_last_round = !round.has_tools() && !round.withheld.is_empty();
    if !round.has_tools() && !is_last_round {
        return Ok(());
    }
    let choice = &round.prompt.tool_choice;
    let is_allowed = |tool: &&ClientTool| !matches!(choice, ToolChoice::Among { names, .. } if !names.contains(&tool.name));
    let theirs: Vec<_> =
        round.prompt.tools.iter().filter(is_allowed).map(client_tool).collect::<Result<_, _>>()?;
    let ours = if is_last_round { round.withheld } else { round.our_tools };
    let ours = ours.encoded(Dialect::Anthropic, round.schema_rules, our_tool);
    out.key("tools").list(|out| {
        match marks_cache && !ours.is_empty() {
            true => out.splice_and_extend(&ours, write_cache_mark),
            false => out.splice(&ours),
        }
        theirs.iter().for_each(|tool| out.value(tool));
    });

    let one_at_a_time = round.prompt.options.read("parallel_tool_calls") == Some(false);
    let (kind, name) = match choice {
        _ if is_last_round => ("none", None),
        ToolChoice::Unset if !one_at_a_time => return Ok(()),
        ToolChoice::Unset => ("auto", None),
        ToolChoice::Named { name, .. } => ("tool", Some(name)),
        ToolChoice::Mode(Mode::Required) | ToolChoice::Among { mode: Mode::Required, .. } => {
            ("any", None)
        }
        ToolChoice::Mode(mode) | ToolChoice::Among { mode, .. } => (mode.as_str(), None),
    };
    out.key("tool_choice").object(|out| {
        out.field("type", kind);
        out.optional("name", name);
        out.optional(
            "disable_parallel_tool_use",
            (one_at_a_time && kind != "none").then_some(&true),
        );
    });
    Ok(())
}

fn our_tool(tool: &ToolDefinition, out: &mut Writer) {
    out.object(|out| {
        out.field("name", &tool.name);
        out.optional("description", tool.description.as_ref());
        out.field("input_schema", &tool.parameters);
    });
}

fn client_tool(tool: &ClientTool) -> Result<Object, Fault> {
    let mut outer = tool.raw.object().unwrap_or_default();
    let Some(mut function) = outer.object("function") else {
        // One of Anthropic's own has its name at the top.
        return match outer.get("name") {
            Some(_) => Ok(outer),
            None => {
                Err(Fault::untranslatable("tools", "it has only functions, and no custom tools"))
            }
        };
    };
    let mut schema =
        function.take("parameters").and_then(|schema| schema.object()).unwrap_or_default();
    schema.set("type", Raw::of("object"));
    let kept = ["name", "description"]
        .into_iter()
        .filter_map(|key| Some((key, function.get(key)?.clone())));
    let strict = function.get("strict").filter(|strict| strict.as_str() == "true");
    let more = [
        ("input_schema", Some(schema.into_raw())),
        ("strict", strict.cloned()),
        ("cache_control", outer.take("cache_control")),
    ];
    Ok(Object::of(kept.chain(more.into_iter().filter_map(|(key, value)| Some((key, value?))))))
}
