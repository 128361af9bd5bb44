//! Puts a waiting call, or a server's own question, to the person at the terminal.
//!
//! Invariant: all of it is shown, with nothing that could steer the terminal.

use serde_json::Value;

use super::output::lines;
use super::prompt::Terminal;
use crate::toolbox::{Answer, Approval, Caller, Elicitation, Form, argument_lines};
use crate::wording::visible;

impl Terminal {
    /// `None` when the terminal has closed or gone to the background.
    pub async fn ask(&self, approval: &Approval) -> Option<(Answer, Form)> {
        let context = format!("\n{}\n", describe(approval));
        let (yes, always, no) =
            (("yes", Answer::Allow), ("always", Answer::Always), ("no", Answer::Deny));
        let Some(question) = &approval.question else {
            let choices = "Allow it? [y]es, [a]lways for this tool, [n]o: ";
            return Some((self.choose(&context, choices, &[yes, always, no]).await?, Form::new()));
        };
        match self.choose(&context, "Go along with it? [y]es, [n]o: ", &[yes, no]).await? {
            Answer::Allow => Some((Answer::Allow, self.fill_in(question).await?)),
            refusal => Some((refusal, Form::new())),
        }
    }

    async fn fill_in(&self, question: &Elicitation) -> Option<Form> {
        let schema: Value =
            question.schema.as_ref().and_then(|schema| schema.parse().ok()).unwrap_or_default();
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let mut form = Form::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let may_skip =
                field.get("default").is_some() || required.iter().all(|other| other != name);
            loop {
                let typed = self.input(&label(name, field)).await?;
                if typed.is_empty() && may_skip {
                    break;
                }
                if let Some(value) = value_for(field, &typed) {
                    form.insert(name.clone(), value);
                    break;
                }
            }
        }
        Some(form)
    }
}

pub fn describe(approval: &Approval) -> String {
    match &approval.question {
        Some(question) => describe_question(approval, question),
        None => describe_call(approval),
    }
}

fn describe_question(Approval { server, id, .. }: &Approval, question: &Elicitation) -> String {
    let mut text =
        format!("The server `{}` asks ({id}):\n  {}", visible(server), visible(&question.message));
    if let Some(url) = &question.url {
        text += &format!("\n  It wants you to open {}", visible(url));
    }
    text
}

fn describe_call(Approval { id, tool, caller, arguments, changed, .. }: &Approval) -> String {
    let mut text = String::new();
    if let Some(diff) = changed {
        text += &format!("The tool has changed since you allowed it:\n  {}\n", lines(diff, "  "));
    }
    text += "The model";
    if caller != Caller::OWNER {
        text += &format!(" of the app `{}`", visible(caller));
    }
    text += &format!(" wants to call {tool} ({id})");
    text.extend(argument_lines(arguments).map(|line| format!("\n  {line}")));
    text
}

fn label(name: &str, field: &Value) -> String {
    let facts = ["description", "type", "enum", "oneOf", "default"]
        .iter()
        .filter_map(|key| Some(format!("{key}: {}", field.get(key)?)));
    visible(&format!("{name} ({}): ", facts.collect::<Vec<_>>().join(", ")))
}

/// `None` if the person has to try again.
fn value_for(field: &Value, typed: &str) -> Option<Value> {
    match field["type"].as_str() {
        _ if typed.is_empty() => None,
        Some("boolean") => match typed.to_lowercase().as_str() {
            "y" | "yes" | "true" => Some(true.into()),
            "n" | "no" | "false" => Some(false.into()),
            _ => None,
        },
        Some("number") => typed.parse().ok().map(Value::Number),
        Some("integer") => typed.parse::<i64>().ok().map(Value::from),
        Some("array") => Some(typed.split(',').map(str::trim).collect()),
        _ => Some(typed.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_does_not_suit_a_field_is_asked_for_again_and_not_guessed() {
        let read = |kind: &str, typed| value_for(&json!({"type": kind}), typed);

        assert_eq!(
            ["Yes", "n", "yse"].map(|typed| read("boolean", typed)),
            [Some(json!(true)), Some(json!(false)), None]
        );
        assert_eq!(["3", "3.5"].map(|typed| read("integer", typed)), [Some(json!(3)), None]);
        assert_eq!(read("number", "3.5"), Some(json!(3.5)));
    }
}
