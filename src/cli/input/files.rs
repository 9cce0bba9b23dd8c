//! Objects from files, folders and standard input.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fmt, io};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use serde::Serialize;

use super::folder::{self, Exclusions, FolderContents};
use super::left_out::{LeftOutFile, LeftOutReason, UnrenderedFiles};
use crate::api::ObjectKind;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::files::{self, ManifestEntry, Resemblance};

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

/// Calls `take` with every entry of every file, and returns the files in folders that are not
/// manifests. Fails only if one of `paths` cannot be read at all.
pub fn read_manifests(
    paths: &[PathBuf],
    excluded: &Exclusions,
    mut take: impl FnMut(FileLocation, ManifestEntry<'_>),
) -> Result<Vec<LeftOutFile>> {
    let mut left_out = Vec::new();
    for path in paths {
        if !is_folder(path) {
            read_file(path, &mut take)?;
            continue;
        }
        let FolderContents { files, ignored } = folder::contents_of(path, Some(excluded))?;
        left_out.extend(ignored.iter().map(|path| LeftOutFile {
            file: path.to_string_lossy().into(),
            reason: LeftOutReason::Ignored,
        }));
        let unrendered = UnrenderedFiles::around(&files);
        for file in &files {
            let reason = match unrendered.reason_for(file) {
                None => read_if_manifest(file, &mut take),
                reason => reason,
            };
            left_out.extend(
                reason.map(|reason| LeftOutFile { file: file.to_string_lossy().into(), reason }),
            );
        }
    }
    Ok(left_out)
}

/// A file's errors are held back until it is known to be a manifest.
fn read_if_manifest(
    path: &Path,
    take: &mut impl FnMut(FileLocation, ManifestEntry<'_>),
) -> Option<LeftOutReason> {
    let (mut errors, mut has_objects) = (Vec::new(), false);
    let mut is_encrypted = false;
    let read = read_file(path, &mut |location, entry| match entry {
        ManifestEntry::Other(object) if object.kind.starts_with(files::SOPS_VALUE_PREFIX) => {
            is_encrypted = true
        }
        ManifestEntry::Broken(cause) => errors.push((location, cause)),
        object => {
            has_objects = true;
            take(location, object);
        }
    });
    if let Err(error) = read {
        let location = FileLocation { file: path.to_string_lossy().into(), line: 1 };
        errors.push((location, format!("it cannot be read: {}", error.root_cause())));
    }
    if !has_objects && !errors.is_empty() {
        match File::open(path).and_then(files::resemblance) {
            Ok(Resemblance::Other) => return Some(LeftOutReason::NotKubernetes),
            Ok(Resemblance::Encrypted) => return Some(LeftOutReason::Encrypted),
            Ok(Resemblance::Manifest) | Err(_) => {}
        }
    }
    errors.into_iter().for_each(|(location, cause)| take(location, ManifestEntry::Broken(cause)));
    is_encrypted.then_some(LeftOutReason::Encrypted)
}

fn read_file(path: &Path, take: &mut impl FnMut(FileLocation, ManifestEntry<'_>)) -> Result<()> {
    let is_piped = path == Path::new(STANDARD_INPUT);
    let file: Rc<str> = if is_piped { "<stdin>".into() } else { path.to_string_lossy().into() };
    let take = &mut |line, entry: ManifestEntry<'_>| {
        take(FileLocation { file: file.clone(), line }, entry)
    };
    let read = match is_piped {
        true => files::read(io::stdin().lock(), take),
        false => File::open(path).and_then(|opened| files::read(opened, take)),
    };
    read.with_context(|| format!("cannot read {file}"))
}

fn is_folder(path: &Path) -> bool {
    path != Path::new(STANDARD_INPUT) && path.is_dir()
}

/// Adds the objects of the wanted kinds. A broken one is fatal, and no file of a folder is left
/// out, since either might change the answer.
pub fn read_snapshots(
    paths: &[PathBuf],
    wanted: &[ObjectKind],
    snapshot: &mut ClusterSnapshot,
    progress: &ProgressBar,
) -> Result<()> {
    let mut first_problem = None;
    let mut take = |location, entry: ManifestEntry<'_>| {
        progress.inc(1);
        let cause = match entry {
            ManifestEntry::Object(object) if wanted.contains(&object.kind) => {
                snapshot.add(object).err().map(|error| error.to_string())
            }
            ManifestEntry::Other(object) if wanted.contains(&ObjectKind::Pod) => {
                snapshot.add_other(object).err().map(|error| error.to_string())
            }
            ManifestEntry::Object(_) | ManifestEntry::Other(_) => None,
            ManifestEntry::Broken(cause) => Some(cause),
        };
        first_problem = first_problem.take().or(cause.map(|cause| (location, cause)));
    };
    for path in paths {
        let files = if is_folder(path) {
            folder::contents_of(path, None)?.files
        } else {
            vec![path.clone()]
        };
        files.iter().try_for_each(|file| read_file(file, &mut take))?;
    }
    match first_problem {
        Some((location, cause)) => bail!("{location}: {cause}"),
        None => Ok(()),
    }
}
