//! The owner's key: set in the configuration, or made on first use.

use std::{fmt, io::Write};

use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use super::{ConfigError, Paths, Secrets, Variables, paths::read_optional};

/// Marks the keys that we make, so that one is recognised when it turns up as `OPENAI_API_KEY`.
const PREFIX: &str = "tmx-";

#[derive(Clone)]
pub struct OwnerKey(String);

impl OwnerKey {
    pub(super) fn find(
        configured: Option<&str>,
        variables: &Variables,
        paths: &Paths,
    ) -> Result<Self, ConfigError> {
        let Some(configured) = configured else { return Self::stored(paths) };
        let invalid = |why: &dyn fmt::Display| ConfigError::Setting(format!("`owner_key`: {why}"));
        let key = variables.expand_secret(configured, &mut Secrets::default());
        let key = key.map_err(|error| invalid(&error))?.trim().to_owned();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(invalid(&"a key is printable ASCII without spaces, and not empty"));
        }
        Ok(Self(key))
    }

    fn stored(paths: &Paths) -> Result<Self, ConfigError> {
        let path = paths.state.join("owner.key");
        if !path.exists() {
            paths.create_state_dir()?;
            let write = || {
                let mut file = NamedTempFile::new_in(&paths.state)?;
                writeln!(file, "{}", generate_key())?;
                file.as_file().sync_all()?;
                // `serve` and `key` may both be here; the first key to land is the key.
                match file.persist_noclobber(&path) {
                    Err(failure) if !path.exists() => Err(failure.error),
                    _ => Ok(()),
                }
            };
            write().map_err(ConfigError::io("write", &path))?;
        }
        match read_optional(&path)?.as_deref().map(str::trim) {
            Some(key) if !key.is_empty() => Ok(Self(key.to_owned())),
            _ => Err(ConfigError::Setting(format!(
                "{} is empty; delete it to get a new key",
                path.display()
            ))),
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn accepts(&self, presented: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(presented).into()
    }

    /// Whether `value` is a key to toolmux, which must reach no upstream and no child.
    pub(super) fn is_ours(&self, value: &str) -> bool {
        let value = value.trim().trim_start_matches("Bearer ");
        value == self.0 || value.starts_with(PREFIX)
    }
}

/// For an id that nobody may guess.
pub fn random_token() -> String {
    random_hex::<16>()
}

pub fn generate_key() -> String {
    format!("{PREFIX}{}", random_hex::<24>())
}

fn random_hex<const BYTES: usize>() -> String {
    let mut random = [0; BYTES];
    getrandom::fill(&mut random).expect("the kernel always has random bytes");
    hex::encode(random)
}

impl fmt::Debug for OwnerKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("OwnerKey(..)")
    }
}
