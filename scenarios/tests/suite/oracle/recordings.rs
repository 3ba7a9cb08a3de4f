//! Reading `snapshots/oracle/`, and comparing an observation with it.

use super::differences;
use reloop::dispatch::Profile;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::sync::LazyLock;

#[derive(Deserialize)]
struct Recording {
    format: u32,
    system: String,
    version: String,
    cases: Vec<Recorded>,
}

#[derive(Deserialize)]
pub struct Recorded {
    pub name: String,
    pub rules: Vec<String>,
    pub observed: Map<String, Value>,
    /// Such as `quarkus 3.38.1`.
    #[serde(skip)]
    pub source: String,
    #[serde(skip)]
    pub profile: Profile,
}

pub fn all() -> &'static [Recorded] {
    static ALL: LazyLock<Vec<Recorded>> = LazyLock::new(|| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../snapshots/oracle");
        let mut files =
            Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|f| f.unwrap().path()));
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.sort();
        let read = |file| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        files.iter().map(read).flat_map(Recording::into_cases).collect()
    });
    &ALL
}

impl Recording {
    fn into_cases(self) -> impl Iterator<Item = Recorded> {
        assert_eq!(self.format, 1);
        let mut numbers = self.version.split('.').map(|number| number.parse().unwrap());
        let profile = match &*self.system {
            "quarkus" => Profile::quarkus(numbers.next().unwrap(), numbers.next().unwrap()),
            _ => Profile::LATEST,
        };
        let source = format!("{} {}", self.system, self.version);
        self.cases.into_iter().map(move |case| Recorded { source: source.clone(), profile, ..case })
    }
}

impl Recorded {
    /// Every recorded observation must be ours too, unless it is a listed difference.
    pub fn check(&self, ours: &Value) -> Result<(), String> {
        let listed = differences::of(&self.name).map(|difference| difference.ours());
        for (key, theirs) in &self.observed {
            let (source, seen) = (&self.source, &ours[key]);
            match listed.as_ref().and_then(|listed| listed.get(key)) {
                None if seen != theirs => {
                    return Err(format!("`{key}` is {seen}, but {source} recorded {theirs}"));
                }
                Some(listed) if seen != listed => {
                    return Err(format!("`{key}` is {seen}, but is listed as {listed}"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[test]
fn a_wrong_or_missing_observation_is_refused() {
    let check = |name, ours| all().iter().find(|case| case.name == name).unwrap().check(&ours);
    let refusal = check("unordered-tasks-overlap", serde_json::json!({"peak": 1}));
    assert_eq!(refusal.unwrap_err(), "`peak` is 1, but vertx 5.2.3 recorded 3");
    assert!(check("unordered-tasks-overlap", serde_json::json!({})).is_err());
    let closed = check("close-interrupts-ordered-task", serde_json::json!({"task": "interrupted"}));
    assert_eq!(closed.unwrap_err(), r#"`task` is "interrupted", but is listed as "ok""#);
}
