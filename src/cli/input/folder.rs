//! Finds the YAML and JSON files in a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobSet};
use ignore::WalkBuilder;
use itertools::Itertools;

use super::git;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The globs of `--exclude`. The default has none.
#[derive(Clone, Default)]
pub struct Exclusions(GlobSet);

impl Exclusions {
    /// As in `.gitignore`, a glob with no slash in it matches a name at any depth.
    pub fn new(globs: &[String]) -> Result<Self> {
        let mut set = GlobSet::builder();
        for written in globs {
            let trimmed = written.trim_end_matches('/');
            let prefix = if trimmed.contains('/') { "" } else { "**/" };
            let glob = format!("{prefix}{}", trimmed.trim_start_matches("./"));
            let built = GlobBuilder::new(&glob).literal_separator(true).build();
            set.add(
                built.map_err(|error| anyhow::anyhow!("--exclude {written}: {}", error.kind()))?,
            );
        }
        Ok(Self(set.build()?))
    }

    /// A glob may start at the folder, or spell the path as reports show it.
    fn contains(&self, folder: &Path, path: &Path) -> bool {
        let spellings = [path.strip_prefix(folder), path.strip_prefix("."), Ok(path)];
        spellings.into_iter().flatten().any(|spelling| self.0.is_match(spelling))
    }
}

/// What a folder holds, in the order of the names. Hidden files are in neither list.
pub struct FolderContents {
    /// It includes what cannot be opened, so that reading it gives the error.
    pub files: Vec<PathBuf>,
    /// Files, and folders that were not entered.
    pub ignored: Vec<PathBuf>,
}

/// With `excluded`, what it names or git ignores is passed over.
pub fn contents_of(folder: &Path, excluded: Option<&Exclusions>) -> Result<FolderContents> {
    let ignored = excluded.map(|_| git::ignored_under(folder)).unwrap_or_default();
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).follow_links(true).sort_by_file_name(Ord::cmp);
    if let Some(excluded) = excluded.cloned() {
        let (folder, ignored) = (folder.to_owned(), ignored.clone());
        walk.filter_entry(move |entry| {
            !excluded.contains(&folder, entry.path()) && !ignored.contains(entry.path())
        });
    }
    let is_wanted = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        (EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) || path.is_dir())
            && !is_hidden
            && excluded.is_none_or(|excluded| !excluded.contains(folder, path))
    };
    let mut files = Vec::new();
    for entry in walk.build() {
        let path = match entry {
            Ok(entry) if entry.file_type().is_some_and(|file_type| file_type.is_file()) => {
                entry.into_path()
            }
            // Any other error is a link back to what has been read.
            Err(error) if error.io_error().is_some() => match path_of(&error) {
                Some(path) if path != folder => path.to_owned(),
                _ => {
                    return Err(error).with_context(|| format!("cannot read {}", folder.display()));
                }
            },
            Ok(_) | Err(_) => continue,
        };
        files.extend(Some(path).filter(|path| is_wanted(path) && !ignored.contains(path)));
    }
    ensure!(
        !files.is_empty(),
        "{} holds no .yaml, .yml or .json file{}",
        folder.display(),
        if excluded.is_some() { ", apart from any that .gitignore or --exclude names" } else { "" }
    );
    let ignored = ignored.into_iter().filter(|path| is_wanted(path)).sorted().collect();
    Ok(FolderContents { files, ignored })
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithDepth { err, .. } => path_of(err),
        ignore::Error::WithPath { path, .. } => Some(path),
        _ => None,
    }
}
