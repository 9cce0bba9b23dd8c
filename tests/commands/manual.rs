//! The parts of the manual that come from the code. `UPDATE_DOCS=1 cargo test manual` rewrites them.

use std::fs;
use std::path::Path;

use clap_markdown::{MarkdownOptions, help_markdown_command_custom};
use poolguard::api::CustomKinds;
use serde_json::Value;

use crate::support::command::run_in;
use crate::support::{policy_text, yaml};

const SCHEMA: &str = "docs/policy.schema.json";
const PROMPT: &str = "$ poolguard ";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(file: &str) -> String {
    fs::read_to_string(root().join(file)).unwrap_or_default()
}

/// Every Markdown file of the manual, by its path from the root.
fn pages() -> Vec<String> {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let in_docs = names.map(|name| format!("docs/{}", name.display()));
    let at_the_top = ["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(String::from);
    in_docs.filter(|file| file.ends_with(".md")).chain(at_the_top).collect()
}

#[track_caller]
fn assert_current(file: &str, expected: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(root().join(file), expected).unwrap();
    }
    let difference = similar::TextDiff::from_lines(read(file), expected).unified_diff().to_string();
    assert!(
        difference.is_empty(),
        "{file} is out of date; run UPDATE_DOCS=1 cargo test manual\n{difference}"
    );
}

#[test]
fn the_schema_is_the_one_that_the_binary_prints() {
    assert_current(SCHEMA, &run_in(root(), "schema", "").ok());
}

#[test]
fn the_tutorials_policy_is_what_init_prints() {
    let init =
        "init --snapshot examples/tutorial/cluster.yaml --snapshot examples/tutorial/tainted.yaml";
    assert_current("examples/tutorial/policy.yaml", &run_in(root(), init, "").ok());
}

#[test]
fn the_reference_lists_every_flag() {
    let options = MarkdownOptions::new()
        .title("Command reference".into())
        .show_footer(false)
        .show_table_of_contents(false);
    assert_current(
        "docs/cli.md",
        &help_markdown_command_custom(&poolguard::cli::command(), &options),
    );
}

#[test]
fn every_poolguard_command_in_a_console_block_prints_what_follows_it() {
    let mut commands = 0;
    for file in pages() {
        let (mut rewritten, mut is_output) = (String::new(), false);
        for line in read(&file).split_inclusive('\n') {
            is_output &= !line.starts_with("```");
            if !is_output {
                rewritten += line;
            }
            if let Some(arguments) = line.strip_prefix(PROMPT) {
                let reply = run_in(root(), arguments, "");
                assert_eq!(reply.stderr, "", "{line}");
                rewritten += &reply.stdout;
                (is_output, commands) = (true, commands + 1);
            }
        }
        assert_current(&file, &rewritten);
    }
    assert!(commands >= 8, "only {commands} commands were found");
}

#[test]
fn every_link_leads_to_a_file_or_a_heading_and_the_readme_lists_every_page() {
    let anchor_of = |heading: &str| {
        let is_dropped = |letter: char| !letter.is_alphanumeric() && !" -".contains(letter);
        heading.replace(is_dropped, "").trim().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        assert!(page == "README.md" || read("README.md").contains(&format!("]({page})")), "{page}");
        for link in read(&page).split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let from = root().join(&page);
            let target = if file.is_empty() { from } else { from.with_file_name(file) };
            assert!(target.exists(), "{page} links to {link}");
            let text = fs::read_to_string(target).unwrap_or_default();
            let mut anchors = text.lines().filter(|line| line.starts_with('#')).map(anchor_of);
            assert!(anchor.is_empty() || anchors.any(|found| found == anchor), "{page}: {link}");
        }
    }
}

#[test]
fn the_page_on_ml_platforms_names_every_custom_kind_that_is_judged() {
    let page = read("docs/ml-platforms.md");
    let table = page.lines().filter(|line| line.starts_with('|'));
    let words: Vec<_> = table.flat_map(|line| line.split([' ', ','])).collect();
    for kind in CustomKinds::built_in().iter().filter(|kind| kind.paths().next().is_some()) {
        assert!(words.contains(&&*kind.kind), "{}", kind.kind);
    }
}

#[test]
fn the_schema_takes_the_examples_and_catches_mistakes() {
    let schema: Value = serde_json::from_str(&run_in(root(), "schema", "").ok()).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    for example in
        ["gpu", "dedicated-team", "spot"].map(|name| read(&format!("examples/{name}.yaml")))
    {
        assert!(example.starts_with(&format!("# yaml-language-server: $schema=../{SCHEMA}\n")));
        validator.validate(&yaml(&example)).unwrap();
    }
    validator.validate(&yaml(include_str!("../cluster/policy.yaml"))).unwrap();
    for mistake in [
        "pool: []",
        "mode: enforce",
        "pools: [{name: a, taints: [a=b]}]",
        "controlPlane: {allow: [{}]}",
    ] {
        assert!(!validator.is_valid(&yaml(&policy_text(mistake))), "{mistake}");
    }
}
