//! The files in `web`, as part of the program.

macro_rules! embed {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("web/", $name)))),*] };
}

/// Each one's name and text.
pub static ALL: &[(&str, &str)] = embed!["docs.html", "index.html",];
