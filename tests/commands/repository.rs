//! `check` on a folder that holds more than manifests.

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::command::{WorkDir, column, list};
use crate::support::objects::*;

const PATCH: &str =
    "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 3}\n";
const TEMPLATE: &str = "apiVersion: v1\nkind: Pod\n{{- include \"spec\" . }}\n";

fn good() -> String {
    workload("Deployment", &pod(&[])).to_string()
}

fn repository() -> WorkDir {
    let kustomization =
        "patches: [{path: a.yaml}, {patch: inline}]\npatchesStrategicMerge: [../patches/b.yaml]\n";
    WorkDir::new()
        .with("repo/web.yaml", good())
        .with("repo/chart/Chart.yaml", "{apiVersion: v2, name: web}")
        .with("repo/chart/values.yaml", "apiVersion: apps/v1\nkind: DaemonSet\n")
        .with("repo/settings.yaml", "kind: DaemonSet\nreplicas: 2\n")
        .with(
            "repo/schema.json",
            json!({"a": {"apiVersion": {}, "kind": {}}, "b": "-".repeat(1 << 20)}).to_string(),
        )
        .with("repo/chart/templates/jobs/pod.yaml", TEMPLATE)
        .with("repo/overlay/kustomization.yaml", kustomization)
        .with("repo/overlay/a.yaml", PATCH)
        .with("repo/patches/b.yaml", PATCH)
        .with("repo/ci.yml", "run: |\n  apiVersion: v1\n  kind: Pod\nbroken: [\n")
        .with("repo/tsconfig.json", "{\"strict\": true, // a comment\n}")
        .with("repo/tasks.yaml", "- name: a task\n")
}

fn git(dir: &WorkDir, arguments: &[&str]) {
    let mut git = std::process::Command::new("git");
    assert!(
        git.current_dir(dir.0.path().join("repo"))
            .args(arguments)
            .output()
            .unwrap()
            .status
            .success()
    );
}

fn checked_files(dir: &WorkDir, arguments: &str) -> Vec<String> {
    let report = dir.run(&format!("check -o json {arguments}")).report();
    column(&report["workloads"], "/file").into_iter().map(String::from).collect()
}

#[test]
fn what_is_not_a_manifest_is_left_out_and_counted() {
    assert_mentions(
        &repository().run("check repo").ok(),
        &[
            "1 object: 1 allowed.",
            "1 file from a chart's templates: repo/chart/templates/jobs/pod.yaml. Check the rendered chart: helm",
            "2 files that a kustomization uses as a patch: repo/overlay/a.yaml, repo/patches/b.yaml.",
            "8 files with no Kubernetes object",
        ],
    );
    let report = repository().run("check repo -o json").json();
    assert_eq!(
        report["leftOut"][0],
        json!({"file": "repo/chart/Chart.yaml", "reason": "not-kubernetes"})
    );
}

#[test]
fn a_folder_with_nothing_to_judge_does_not_pass() {
    for folder in ["repo/chart", "repo/chart/templates/jobs"] {
        repository().run(&format!("check {folder}")).failed(&["holds no objects", "helm template"]);
    }
}

#[test]
fn a_named_file_and_a_broken_manifest_are_still_errors() {
    assert_mentions(&repository().run("check repo/chart/Chart.yaml").exits(1), &["has no kind"]);
    for (text, cause) in [
        (PATCH, "missing field `template`"),
        (TEMPLATE, "error"),
        ("kind: Pod\nspec: {}\n", "has no apiVersion"),
        ("apiVersion: v1\nmetadata: {name: a}\n", "has no kind"),
        ("  apiVersion: v1\n  kind: Pod\n  spec: [\n", "not valid YAML"),
        (&good()[..60], "not valid JSON"),
        (&format!("// a comment\n{}", good()), "error"),
        (&good().chars().flat_map(|letter| [letter, '\0']).collect::<String>(), "error"),
        (
            &PATCH.replace("3", "'${N:=1}'").replace("spec: {", "spec: {template: {spec: {}}, "),
            "flux envsubst",
        ),
        (&format!("{}\n---\nreplicas: 2\n", good()), "has no kind"),
    ] {
        let report = repository().with("repo/bad.yaml", text).run("check repo").exits(1);
        assert_mentions(&report, &["repo/bad.yaml:", cause, "1 broken"]);
    }
}

#[test]
fn gitignore_and_exclude_pass_over_files_but_not_named_ones() {
    let dir = WorkDir::new().with(".gitignore", "*.yaml\n").with("repo/.gitignore", "out/\n");
    git(&dir, &["init"]);
    let files =
        ["repo/app/a.yaml", "repo/app/out/b.yaml", "repo/app/test/c.yaml", "repo/app/test/d.json"];
    files.iter().for_each(|file| dir.write(file, good()));
    assert_eq!(checked_files(&dir, "repo/app"), [files[0], files[2], files[3]]);
    assert_eq!(checked_files(&dir, "repo/app/out"), [files[1]]);
    for glob in ["test", "test/", "app/test", "./repo/app/test", "**/test/*"] {
        assert_eq!(checked_files(&dir, &format!("repo --exclude {glob}")), [files[0]], "{glob}");
    }
    assert_eq!(checked_files(&dir, "repo repo/app/a.yaml --exclude *.yaml"), [files[3], files[0]]);
    dir.run("check repo --exclude app").failed(&["no .yaml", "--exclude"]);
    dir.run("check repo --exclude [a").failed(&["--exclude [a", "unclosed"]);
}

#[test]
fn a_snapshots_folder_is_read_whole() {
    let dir = repository().with("cluster/.gitignore", "*\n").with("cluster/notes.yaml", "a: b\n");
    dir.run("check repo --snapshot cluster").failed(&["cluster/notes.yaml:1", "has no kind"]);
}

#[cfg(unix)]
#[test]
fn a_dangling_link_matters_only_with_a_manifests_name() {
    let dir = WorkDir::new().with("repo/web.yaml", good());
    let link = |name| std::os::unix::fs::symlink("gone", dir.0.path().join(name)).unwrap();
    link("repo/build-output");
    assert_eq!(checked_files(&dir, "repo"), ["repo/web.yaml"]);
    link("repo/api.yaml");
    assert_mentions(
        &dir.run("check repo").exits(1),
        &["api.yaml:1: error: it cannot be read", "1 allowed, 1 broken"],
    );
}

#[test]
fn a_removed_api_version_is_an_error() {
    for (kind, removed, served) in [
        ("Deployment", "apps/v1beta1", "apps/v1"),
        ("DaemonSet", "extensions/v1beta1", "apps/v1"),
        ("CronJob", "batch/v1beta1", "batch/v1"),
    ] {
        let mut old = workload(kind, &pod(&[]));
        old["apiVersion"] = removed.into();
        let report = WorkDir::new().feed("check -", old).exits(1);
        assert_mentions(&report, &[&format!("{kind} in {removed}. Use apiVersion: {served}")]);
    }
}

#[test]
fn a_selector_that_conflicts_with_the_runtime_class_is_denied() {
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "scheduling": {"nodeSelector": {"sandbox": "kata"}}});
    let check = |object: Value| WorkDir::new().feed("check -", list(&[class.clone(), object]));
    let with =
        |value| pod(&["runtimeClassName: vm", &format!("nodeSelector: {{sandbox: {value}}}")]);
    assert_mentions(&check(with("kata")).ok(), &["1 allowed"]);
    assert_mentions(
        &check(with("gvisor")).exits(1),
        &["error: spec.nodeSelector has sandbox=gvisor", "sandbox=kata"],
    );
    assert_mentions(
        &check(workload("Job", &with("gvisor"))).exits(1),
        &["error: spec.template.spec.nodeSelector"],
    );
}

#[test]
fn every_sarif_rule_has_the_texts_that_github_requires() {
    let log = repository().run("check repo -o sarif").json();
    for text in ["/shortDescription/text", "/fullDescription/text", "/help/text"] {
        let texts = column(&log["runs"][0]["tool"]["driver"]["rules"], text);
        assert!(texts.len() > 1 && texts.iter().all(|text| text.ends_with('.')), "{texts:?}");
    }
}

#[test]
fn only_what_git_ignores_is_left_out_as_ignored_and_it_is_counted() {
    let dir = WorkDir::new().with("repo/.gitignore", "*.{yml,bak}\n*secret*\n");
    let files = ["repo/a.yml", "repo/new/b.yaml", "repo/secret-rotator.yaml", "repo/secret.yaml"];
    files.iter().for_each(|file| dir.write(file, good()));
    assert_eq!(checked_files(&dir, "repo"), files);
    git(&dir, &["init"]);
    git(&dir, &["add", "--force", "secret-rotator.yaml"]);
    dir.write("repo/new/secret.yaml", good());
    assert_eq!(checked_files(&dir, "repo"), files[..3]);
    assert_mentions(
        &dir.run("check repo").ok(),
        &["2 paths that git ignores: repo/new/secret.yaml, repo/secret.yaml."],
    );
}

#[test]
fn a_file_that_needs_a_tool_is_left_out_unless_it_is_also_a_resource() {
    let secret = "ENC[AES256_GCM,data:YQ==,type:str]";
    let dir = WorkDir::new()
        .with("repo/base/kustomization.yaml", "kind: Kustomization\nresources: [web.yaml]\n")
        .with("repo/base/web.yaml", good())
        .with(
            "repo/kustomization.yaml",
            "patches: [{path: base/web.yaml}]\ntransformers: [t.yaml]\n",
        )
        .with("repo/t.yaml", "{apiVersion: builtin, kind: PatchTransformer, path: p.yaml}")
        .with("repo/p.yaml", PATCH)
        .with("repo/chart/Chart.yaml", "name: web")
        .with("repo/chart/files/pod.yaml", TEMPLATE)
        .with(
            "repo/secret.yaml",
            format!("apiVersion: {secret}\nkind: {secret}\nsops:\n  version: 3\n"),
        );
    std::fs::write(dir.0.path().join("repo/binary.json"), b"\x89\xff\x00\x01\xfe").unwrap();
    assert_eq!(checked_files(&dir, "repo"), ["repo/base/web.yaml"]);
    assert_mentions(
        &dir.run("check repo").ok(),
        &[
            "patch: repo/p.yaml.",
            "templates: repo/chart/files/pod.yaml.",
            "encrypted: repo/secret.yaml.",
            "repo/binary.json",
        ],
    );
}
