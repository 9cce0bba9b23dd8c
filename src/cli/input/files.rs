//! Objects from files, folders and standard input.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fmt, io};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use crate::api::ObjectKind;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::files::{self, Entry};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const STANDARD_INPUT: &str = "-";

/// Where an object starts.
#[derive(Clone, Serialize)]
pub struct FileLocation {
    pub file: Rc<str>,
    pub line: u64,
}

impl fmt::Display for FileLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Calls `take` with every entry of every file. Fails only if a file cannot be read at all.
pub fn read_manifests(
    paths: &[PathBuf],
    mut take: impl FnMut(FileLocation, Entry<'_>),
) -> Result<()> {
    for path in paths {
        for path in files_under(path)? {
            let is_piped = path == Path::new(STANDARD_INPUT);
            let file: Rc<str> =
                if is_piped { "<stdin>".into() } else { path.to_string_lossy().into() };
            let take = &mut |line, entry: Entry<'_>| {
                take(FileLocation { file: file.clone(), line }, entry)
            };
            let read = match is_piped {
                true => files::read(io::stdin().lock(), take),
                false => File::open(&path).and_then(|opened| files::read(opened, take)),
            };
            read.with_context(|| format!("cannot read {file}"))?;
        }
    }
    Ok(())
}

/// Adds the objects of the wanted kinds. A broken one is fatal, since it might change the answer.
pub fn read_snapshots(
    paths: &[PathBuf],
    wanted: &[ObjectKind],
    snapshot: &mut ClusterSnapshot,
    progress: &ProgressBar,
) -> Result<()> {
    let mut first_problem = None;
    read_manifests(paths, |location, entry| {
        progress.inc(1);
        let cause = match entry {
            Entry::Object(object) if wanted.contains(&object.kind) => {
                snapshot.add(object).err().map(|error| error.to_string())
            }
            Entry::Object(_) | Entry::Other => None,
            Entry::Broken(cause) => Some(cause),
        };
        first_problem = first_problem.take().or(cause.map(|cause| (location, cause)));
    })?;
    match first_problem {
        Some((location, cause)) => bail!("{location}: {cause}"),
        None => Ok(()),
    }
}

/// The YAML and JSON files under a folder, except hidden ones. A path to a file is returned
/// whatever its extension.
fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if path == Path::new(STANDARD_INPUT) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in
        WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        let entry = match entry {
            // What a link leads back to has been read already.
            Err(error) if error.loop_ancestor().is_some() => continue,
            entry => entry.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(entry.into_path());
        }
    }
    ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file", path.display());
    Ok(files)
}
