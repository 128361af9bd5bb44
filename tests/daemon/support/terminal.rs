//! A pseudo-terminal, for what toolmux does only when a person is there.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::eventually;

pub struct Terminal {
    keyboard: File,
    device: File,
    unread: Arc<Mutex<Vec<u8>>>,
}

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

    /// Waits for `text`, and gives all that was shown up to its end.
    pub fn expect(&self, text: &str) -> String {
        eventually(&format!("the terminal shows {text:?}"), || {
            let mut unread = self.unread.lock().unwrap();
            let end = memchr::memmem::find(&unread, text.as_bytes())? + text.len();
            Some(String::from_utf8_lossy(unread.drain(..end).as_slice()).into_owned())
        })
    }

    pub fn type_line(&self, line: &str) {
        writeln!(&self.keyboard, "{line}").unwrap();
    }
}
