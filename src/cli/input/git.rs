//! Asks git what it ignores. Only git knows which files are tracked in spite of a pattern.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The untracked files and folders under this one that a `.gitignore` names. Empty outside a work
/// tree or if git cannot be run, so that nothing that may be deployed is missed.
pub fn ignored_under(folder: &Path) -> HashSet<PathBuf> {
    let mut git = Command::new("git");
    // A repository's settings could name a program to run as the monitor.
    git.current_dir(folder).args(["-c", "core.fsmonitor=", "ls-files", "-z", "--others"]);
    git.args(["--ignored", "--directory", "--exclude-per-directory=.gitignore"]);
    // In a hook these are set, and relative to another folder.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.output().ok().filter(|output| output.status.success());
    let listed = output.map(|output| output.stdout).unwrap_or_default();
    let names = listed.split(|byte| *byte == 0).filter_map(|name| str::from_utf8(name).ok());
    names.map(|name| folder.join(name)).filter(|path| path != folder).collect()
}
