//! Describes runs and steps in the terms of OpenTelemetry's conventions for generative AI.
//!
//! Calls to servers get their spans at the door, where those of other callers do too.

use super::failure::Failure;
use super::timeline::{Detail, Step};
use crate::store::{Summary, Tokens, Verdict};
use crate::trace::Span;

pub fn end_run(mut span: Span, run: &Summary, failure: Option<&Failure>) {
    span.name("invoke_agent", Some("toolmux"));
    span.set("gen_ai.operation.name", "invoke_agent");
    span.set("gen_ai.provider.name", "toolmux");
    span.set("gen_ai.agent.name", "toolmux");
    span.set("gen_ai.request.model", &*run.model);
    span.set("toolmux.run", &*run.id.to_string());
    span.set("toolmux.api", &*run.api);
    span.set("toolmux.caller", &*run.caller);
    set_usage(&mut span, run.tokens);
    if run.outcome != Verdict::Ok {
        span.fail(failure.map_or(run.outcome.as_str(), |failure| &failure.kind));
    }
    span.end();
}

pub fn end_step(mut span: Span, step: &Step) {
    match &step.detail {
        Detail::Round(round) => {
            span.name("chat", Some(&round.model));
            span.set("gen_ai.operation.name", "chat");
            span.set("gen_ai.provider.name", &*round.upstream);
            span.set("gen_ai.request.model", &*round.model);
            if let Some(reason) = &round.finish_reason {
                span.set("gen_ai.response.finish_reasons", [reason.as_str()]);
            }
            if let Some(time) = round.first_output_ms {
                span.set("gen_ai.response.time_to_first_chunk", time.as_secs());
            }
            round.tokens.into_iter().for_each(|tokens| set_usage(&mut span, tokens));
        }
        Detail::Call(call) => {
            // The name of a tool that does not exist is whatever the model wrote.
            let name = Some(&*call.name).filter(|_| step.status != Verdict::Invalid);
            span.name("execute_tool", name);
            span.set("gen_ai.operation.name", "execute_tool");
            name.into_iter().for_each(|name| span.set("gen_ai.tool.name", name));
        }
        Detail::Wait | Detail::Resume => span.name("wait_for_approval", None),
    }
    if step.status != Verdict::Ok {
        span.fail(step.status.as_str());
    }
    span.end();
}

fn set_usage(span: &mut Span, Tokens { input, output, cached }: Tokens) {
    span.set("gen_ai.usage.input_tokens", input);
    span.set("gen_ai.usage.output_tokens", output);
    span.set("gen_ai.usage.cache_read.input_tokens", cached);
}
