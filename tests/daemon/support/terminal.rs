//! A pseudo-terminal, for what toolmux does only when a person is there.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::{Home, eventually};

pub struct Terminal {
    keyboard: File,
    device: File,
    unread: Arc<Mutex<Vec<u8>>>,
}

/// A command at a terminal. It is killed if the test ends first.
pub struct Session(Child);

impl Terminal {
    pub fn open() -> Self {
        let keyboard = File::from(
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap(),
        );
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let path = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
        let flags = OFlags::NOCTTY.bits().cast_signed();
        let device =
            OpenOptions::new().read(true).write(true).custom_flags(flags).open(path).unwrap();
        let (mut screen, unread) =
            (keyboard.try_clone().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let shown = unread.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..length]);
            }
        });
        Self { keyboard, device, unread }
    }

    /// For a command's standard streams.
    pub fn device(&self) -> File {
        self.device.try_clone().unwrap()
    }

    /// Runs a shell's command, in which `$0` is toolmux, as the terminal's foreground job.
    pub fn run(&self, home: &Home, script: &str) -> Session {
        let size = Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.device, size).unwrap();
        let mut command = home.through_shell(r#"exec setsid --ctty sh -c "$SCRIPT" "$0""#);
        command.env("SCRIPT", script).env("TERM", "xterm");
        command.stdin(self.device()).stdout(self.device()).stderr(self.device());
        Session(command.spawn().unwrap())
    }

    /// Waits for `text`, and gives all that was shown up to its end.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        eventually(&format!("the terminal shows {text:?}"), || {
            let mut unread = self.unread.lock().unwrap();
            let end = memchr::memmem::find(&unread, text.as_bytes())? + text.len();
            Some(String::from_utf8_lossy(unread.drain(..end).as_slice()).into_owned())
        })
    }

    pub fn type_line(&self, line: &str) {
        self.press(&format!("{line}\n"));
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some(unread) = self.unread.lock().ok().filter(|_| std::thread::panicking()) {
            eprintln!("the terminal still shows {:?}", String::from_utf8_lossy(&unread));
        }
    }
}

impl Session {
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the command exits", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
