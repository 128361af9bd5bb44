//! Only the Responses API has namespaces, so for other upstreams their tools stand on their own.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_64;

use crate::json::{Object, Raw};
use crate::wording::excerpt;

const LONGEST_NAME: usize = 64;
/// Of a namespace, since each of its tools repeats it.
const LONGEST_DESCRIPTION: usize = 300;

/// Each tool's flat name, and its namespace with its own name, both ways.
#[derive(Default)]
pub struct Namespaces {
    by_flat_name: HashMap<String, (String, String)>,
    flat_names: HashMap<(String, String), String>,
}

impl Namespaces {
    /// The tools of `namespace`. Each keeps its name, unless that is `taken`: a Responses upstream
    /// calls it by that name, and has to find some tool of the client's under it.
    pub fn flatten(&mut self, namespace: &Object, taken: &mut HashSet<String>) -> Vec<Object> {
        let group: String = namespace.read("name").unwrap_or_default();
        let about: String = namespace.read("description").unwrap_or_default();
        let flatten = |mut tool: Object| {
            let name: String = tool.read("name")?;
            let mut flat = name.clone();
            if taken.contains(&flat) {
                flat = format!("{group}__{name}");
                if flat.len() > LONGEST_NAME || taken.contains(&flat) {
                    flat = format!(
                        "tool_{:016x}",
                        xxh3_64(format!("{group} {name} {}", taken.len()).as_bytes())
                    );
                }
            }
            taken.insert(flat.clone());
            let own: String = tool.read("description").unwrap_or_default();
            let about = excerpt(&about, LONGEST_DESCRIPTION);
            tool.set("description", Raw::of(format!("{own}\n\nPart of `{group}`. {about}").trim()));
            tool.set("name", Raw::of(&flat));
            self.flat_names.insert((group.clone(), name.clone()), flat.clone());
            self.by_flat_name.insert(flat, (group.clone(), name));
            Some(tool)
        };
        namespace.objects("tools").filter_map(flatten).collect()
    }

    /// Of the tool that a call in the input names.
    pub fn flat_name(&self, call: &Object) -> Option<Raw> {
        self.flat_names.get(&(call.read("namespace")?, call.read("name")?)).map(Raw::of)
    }

    /// Puts a call in the output back into its namespace.
    pub fn restore(&self, call: &mut Object) {
        let flat = call.read::<String>("name").filter(|_| call.get("namespace").is_none());
        if let Some((namespace, name)) = flat.and_then(|flat| self.by_flat_name.get(&flat)) {
            call.set("name", Raw::of(name));
            call.set("namespace", Raw::of(namespace));
        }
    }
}
