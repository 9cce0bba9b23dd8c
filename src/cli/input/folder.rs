//! Finds the YAML and JSON files in a folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobSet};
use ignore::WalkBuilder;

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

/// The files in the order of their names, except hidden ones. With `excluded`, those that it or a
/// `.gitignore` names are passed over too.
pub fn files_under(folder: &Path, excluded: Option<&Exclusions>) -> Result<Vec<PathBuf>> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).follow_links(true).sort_by_file_name(Ord::cmp);
    if let Some(excluded) = excluded.cloned() {
        // Outside a repository nothing says how far up the `.gitignore` files belong to this folder.
        let is_in_repository = folder
            .canonicalize()
            .is_ok_and(|folder| folder.ancestors().any(|above| above.join(".git").exists()));
        let folder = folder.to_owned();
        walk.git_ignore(true).require_git(is_in_repository).parents(is_in_repository);
        walk.filter_entry(move |entry| !excluded.contains(&folder, entry.path()));
    }
    let is_wanted = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            && excluded.is_none_or(|excluded| !excluded.contains(folder, path))
    };
    let mut files = Vec::new();
    for entry in walk.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|file_type| file_type.is_file()) => {
                files.extend(Some(entry.into_path()).filter(|path| is_wanted(path)));
            }
            Err(error) if hides_a_file(&error, &is_wanted) => {
                return Err(error).with_context(|| format!("cannot read {}", folder.display()));
            }
            Ok(_) | Err(_) => {}
        }
    }
    ensure!(
        !files.is_empty(),
        "{} holds no .yaml, .yml or .json file{}",
        folder.display(),
        if excluded.is_some() { ", apart from any that .gitignore or --exclude names" } else { "" }
    );
    Ok(files)
}

/// Not so for a link back to what has been read, a bad line in a `.gitignore`, or a dangling link that
/// has no manifest's name.
fn hides_a_file(error: &ignore::Error, is_wanted: &dyn Fn(&Path) -> bool) -> bool {
    match (error, error.io_error().map(std::io::Error::kind)) {
        (_, None) => false,
        (ignore::Error::WithDepth { err, .. }, _) => hides_a_file(err, is_wanted),
        (ignore::Error::WithPath { path, .. }, Some(ErrorKind::NotFound)) => is_wanted(path),
        _ => true,
    }
}
