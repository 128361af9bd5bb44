//! `/admin/runs` and `/admin/stats`.

use std::{borrow::Cow, time::Duration};

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page::Page;
use crate::api::extract::{Name, Params};
use crate::api::{ApiError, Code, State};
use crate::store::{DAY, Micros, RunFilter, Stamp, Stats, Summary, Tokens, Verdict};
use crate::telemetry::{Step, Timeline};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// `owner`, or the name of an app key.
    caller: Option<String>,
    model: Option<String>,
    #[param(inline)]
    outcome: Option<Verdict>,
}

#[derive(Serialize, ToSchema)]
pub struct RunList {
    runs: Vec<RunView>,
    /// The `before` for the next page, if this one is full.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct RunView {
    /// The digits in the id of its completion or response.
    id: String,
    /// RFC 3339.
    time: String,
    /// `chat` or `responses`.
    #[schema(value_type = String)]
    api: Cow<'static, str>,
    caller: String,
    /// As the client named it.
    model: String,
    outcome: Verdict,
    error: Option<String>,
    elapsed_ms: Micros,
    rounds: u32,
    calls: u32,
    /// As far as the upstream has told them.
    tokens: Tokens,
}

#[derive(Serialize, ToSchema)]
pub struct TimelineView {
    #[serde(flatten)]
    run: RunView,
    /// In order of their start. Calls may overlap.
    steps: Vec<Step>,
    /// Rounds and calls past the bound of a timeline.
    steps_left_out: usize,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// The default is `1h`.
    #[serde(default)]
    #[param(inline)]
    window: Window,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, ToSchema)]
enum Window {
    #[serde(rename = "15m")]
    QuarterHour,
    #[default]
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "6h")]
    QuarterDay,
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "7d")]
    Week,
    #[serde(rename = "30d")]
    Month,
}

#[derive(Serialize, ToSchema)]
pub struct StatsReply {
    window: Window,
    #[serde(flatten)]
    stats: Stats,
}

impl From<Summary> for RunView {
    fn from(run: Summary) -> Self {
        let Summary { id, api, caller, model, outcome, elapsed, rounds, calls, tokens, error } =
            run;
        let (id, time) = (id.to_string(), id.time().to_string());
        Self {
            id,
            time,
            api,
            caller,
            model,
            outcome,
            error,
            elapsed_ms: elapsed,
            rounds,
            calls,
            tokens,
        }
    }
}

impl Window {
    fn length(self) -> Duration {
        match self {
            Self::QuarterHour => DAY / 96,
            Self::Hour => DAY / 24,
            Self::QuarterDay => DAY / 4,
            Self::Day => DAY,
            Self::Week => DAY * 7,
            Self::Month => DAY * 30,
        }
    }
}

/// List the runs
///
/// A run is a request to a model, with all its rounds and calls. A retry that resumes it adds to it.
#[utoipa::path(get, path = "/admin/runs", tag = "history", params(Page, Filter),
    responses((status = OK, description = "Newest first, with those that are running.", body = RunList)))]
pub async fn list_runs(
    daemon: State,
    Params(page): Params<Page>,
    Params(Filter { caller, model, outcome }): Params<Filter>,
) -> Result<Json<RunList>, ApiError> {
    let (before, limit) = (page.before(), page.limit());
    let runs = daemon.telemetry.runs(RunFilter { before, caller, model, outcome, limit }).await?;
    let next = page.next(runs.iter().map(|run| run.id));
    Ok(Json(RunList { runs: runs.into_iter().map(RunView::from).collect(), next }))
}

/// Read a run's timeline
#[utoipa::path(get, path = "/admin/runs/{id}", tag = "history",
    params(("id" = String, Path, description = "The run's id, or that of its completion or response.")),
    responses((status = OK, description = "Its rounds and calls.", body = TimelineView)))]
pub async fn get_run(daemon: State, Name(id): Name) -> Result<Json<TimelineView>, ApiError> {
    let missing = || {
        ApiError::new(
            Code::RunNotFound,
            "There is no run with that id. It may have expired or been erased.",
        )
    };
    let digits = id.split(['-', '_']).find_map(|digits| digits.parse().ok());
    let timeline =
        daemon.telemetry.timeline(Stamp(digits.ok_or_else(missing)?)).await?.ok_or_else(missing)?;
    let steps_left_out = timeline.steps_left_out();
    let Timeline { summary, steps } = timeline;
    Ok(Json(TimelineView { run: summary.into(), steps, steps_left_out }))
}

/// Count runs, calls, errors, latency and tokens
///
/// From the stored history. When that is large, an answer is reused for a few seconds.
#[utoipa::path(get, path = "/admin/stats", tag = "history", params(Period),
    responses((status = OK, description = "Series for charts, and totals.", body = StatsReply)))]
pub async fn get_stats(
    daemon: State,
    Params(Period { window }): Params<Period>,
) -> Result<Json<StatsReply>, ApiError> {
    Ok(Json(StatsReply { window, stats: daemon.telemetry.stats(window.length()).await? }))
}
