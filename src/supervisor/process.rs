//! One run of one server: the child, its pipes, and how it is stopped.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::{sync::Arc, time::Duration};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::{timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::family::{Family, MARK};
use super::sandbox::{self, SandboxError};
use super::{Shared, log::Log};
use crate::config::Launch;
use crate::mcp::{Line, Lines, Peer, stdio};
use crate::sync::unblock;

/// How long replies and last words get to cross the pipes, which a grandchild may keep open.
const SETTLE: Duration = Duration::from_millis(40);
const ORPHAN_GRACE: Duration = Duration::from_secs(2);
const AFTER_END_OF_INPUT: Duration = Duration::from_secs(1);
const AFTER_SIGTERM: Duration = Duration::from_secs(2);
const STDERR_LINE_BYTES: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("its `cwd`, {}, is not a folder", .0.display())]
    NoFolder(PathBuf),
    #[error(
        "the command `{command}` was not found; install it, or give its full path (PATH is {path})"
    )]
    NotOnPath { command: String, path: String },
    #[error("the command `{0}` does not exist or is not executable")]
    NotAProgram(String),
    #[error("`{0}` exists, but the interpreter named on its first line does not")]
    NoInterpreter(String),
    #[error("could not run `{command}`: {cause}")]
    Io { command: String, cause: io::Error },
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

pub struct Process {
    pub peer: Arc<Peer>,
    pub pid: Pid,
    child: Child,
    mark: String,
    /// A second handle on the child's input, to see how much of it was left unread.
    input: OwnedFd,
    writer: AbortOnDropHandle<()>,
    reader: AbortOnDropHandle<()>,
    stderr: AbortOnDropHandle<()>,
    launch: Arc<Launch>,
    log: Arc<Log>,
    shared: Arc<Shared>,
}

impl Process {
    pub fn spawn(
        name: &str,
        launch: &Arc<Launch>,
        peer: Arc<Peer>,
        log: &Arc<Log>,
        shared: &Arc<Shared>,
    ) -> Result<Self, SpawnError> {
        let failed = |cause: io::Error| match cause.kind() {
            ErrorKind::NotFound => SpawnError::NoInterpreter(launch.command.clone()),
            _ => SpawnError::Io { command: launch.command.clone(), cause },
        };
        let (program, mark) = (find_program(launch)?, shared.reaper.prepare());
        let mut command = match &launch.sandbox {
            Some(rules) => {
                sandbox::command(name, program, launch, rules, &shared.paths, &mark)?.into()
            }
            None => {
                let mut command = Command::new(program);
                command.args(&launch.args).env_clear().envs(&launch.env).env(MARK, &mark);
                command
            }
        };
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(cwd) = &launch.cwd {
            command.current_dir(cwd);
        }
        let mut child = command.kill_on_drop(true).spawn().map_err(failed)?;
        let pid = child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .expect("a new child has an id");
        super::descriptors::give_usual_limit(pid);
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.expect("all three are piped");
        let input = stdin.as_fd().try_clone_to_owned().map_err(failed)?;

        shared.reaper.watch(pid);
        log.begin_run();

        let writer = spawn({
            let (peer, launch) = (peer.clone(), launch.clone());
            async move { stdio::write(&peer, stdin, &launch.secrets).await }
        });
        let reader = spawn({
            let (peer, launch, log) = (peer.clone(), launch.clone(), log.clone());
            async move {
                stdio::read(&peer, stdout, &launch.secrets, |line| log.push(line, &launch.secrets))
                    .await
            }
        });
        let stderr = spawn(keep_stderr(stderr, log.clone(), launch.clone()));
        let (launch, log, shared) = (launch.clone(), log.clone(), shared.clone());
        Ok(Self { peer, pid, child, mark, input, writer, reader, stderr, launch, log, shared })
    }

    /// Resolves, with how, when the process exits or closes a pipe. Either can come first.
    pub async fn ended(&mut self) -> String {
        tokio::select! {
            _ = self.child.wait() => {}
            () = finished(&mut self.reader) => {}
            () = finished(&mut self.writer) => {}
        }
        match timeout(10 * SETTLE, self.child.wait()).await {
            Ok(Ok(status)) => self.describe(status),
            _ => "closed its standard input or output".into(),
        }
    }

    /// Fails the waiting calls with `how`, and ends what is left in the background.
    pub async fn abandon(mut self, how: &str) -> String {
        let pipes_drained = async {
            finished(&mut self.reader).await;
            finished(&mut self.stderr).await;
        };
        let _ = timeout(SETTLE, pipes_drained).await;
        let why = self.log.explain(&self.launch.secrets.mask(how));
        // When a wrapper such as `npx` is killed, the real server below it still answers.
        let was_killed = self
            .child
            .try_wait()
            .is_ok_and(|status| status.is_some_and(|status| status.signal().is_some()));
        let grace = if was_killed && unread_for_good(&self.input).is_none() {
            ORPHAN_GRACE
        } else {
            Duration::ZERO
        };
        let (tasks, reason) = (self.shared.tasks.clone(), why.clone());
        tasks.spawn(async move {
            let _ = timeout(grace, self.peer.calls_ended(self.peer.mark())).await;
            self.close(&reason).await;
        });
        why
    }

    /// Lets the calls in flight finish, then stops the server.
    pub async fn retire(mut self) {
        let peer = self.peer.clone();
        let how = tokio::select! {
            biased;
            () = peer.calls_ended(peer.mark()) => "was stopped".into(),
            how = self.ended() => how,
        };
        self.close(&how).await;
    }

    /// Ends the conversation at once. The future is the shutdown that the specification asks
    /// for: end of input, then SIGTERM, then SIGKILL.
    fn close(self, why: &str) -> impl Future<Output = ()> + use<> {
        let Self {
            peer, pid, mut child, mark, input, writer, reader, stderr, launch, shared, ..
        } = self;
        writer.abort();
        peer.close(why, unread_for_good(&input).unwrap_or(0));
        drop((input, writer));
        async move {
            // A cancelled call may be halfway through a write, so it gets the time that it had.
            if let Some(since) = peer.busy_since() {
                let _ = shared
                    .stopping
                    .run_until_cancelled(timeout_at(since + launch.timeout, child.wait()))
                    .await;
            }
            let _ = timeout(AFTER_END_OF_INPUT, child.wait()).await;
            unblock(move || Family { groups: vec![pid], mark }.end(AFTER_SIGTERM)).await;
            let _ = timeout(AFTER_SIGTERM, child.wait()).await;
            shared.reaper.forget(pid);
            drop((reader, stderr));
        }
    }

    fn describe(&self, status: ExitStatus) -> String {
        match (status.code(), status.signal()) {
            // What `env` and shells exit with when a script's interpreter is missing.
            (Some(127), _) => format!(
                "exited with status 127, command not found (PATH is {})",
                self.launch.search_path()
            ),
            (Some(code), _) => format!("exited with status {code}"),
            (None, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
        }
    }
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(task.in_current_span()))
}

/// Unlike awaiting the handle, this may be done more than once.
async fn finished(task: &mut AbortOnDropHandle<()>) {
    if !task.is_finished() {
        let _ = task.await;
    }
}

async fn keep_stderr(stderr: ChildStderr, log: Arc<Log>, launch: Arc<Launch>) {
    let mut lines = Lines::new(stderr, STDERR_LINE_BYTES);
    while let Some(Line::Whole(line) | Line::TooLong { start: line, .. }) = lines.next().await {
        log.push(&String::from_utf8_lossy(&line), &launch.secrets);
        // A flood of short lines must not keep the thread from serving.
        tokio::task::consume_budget().await;
    }
}

/// The bytes left in a pipe that nobody can read any more.
fn unread_for_good(input: &OwnedFd) -> Option<u64> {
    let mut polled = [PollFd::new(input, PollFlags::OUT)];
    poll(&mut polled, Some(&Timespec::default())).ok()?;
    polled[0].revents().contains(PollFlags::ERR).then(|| rustix::io::ioctl_fionread(input).ok())?
}

/// Looks for each thing apart, because the kernel reports all of them as "not found".
fn find_program(launch: &Launch) -> Result<PathBuf, SpawnError> {
    if let Some(cwd) = launch.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
        return Err(SpawnError::NoFolder(cwd.clone()));
    }
    let (command, path) = (launch.command.clone(), launch.search_path());
    launch.program(path).ok_or_else(|| match command.contains('/') {
        true => SpawnError::NotAProgram(command),
        false => SpawnError::NotOnPath { command, path: path.into() },
    })
}
