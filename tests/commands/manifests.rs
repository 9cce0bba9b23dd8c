//! Manifests as people and programs really write them.

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::command::{WorkDir, column, list};
use crate::support::objects::{TOLERATE_ALL, named, pod};

const DENIED: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  tolerations:
  - operator: Exists
";

/// Where kubectl's YAML is not the standard's. A cluster test holds it against kubectl itself.
pub const QUIRKS: &str = r#"
apiVersion: example.com/v1
kind: Job
metadata: {name: quirks}
apiVersion: batch/v1
base: &base {a: 2, c: 3}
other: &other {a: 5, d: 3}
above: {a: 1, <<: *base}
below: {<<: *base, a: 1}
several: {<<: [*base, *other]}
quoted: {"<<": *base}
keys: {on: 1, 12: y}
words: [Y, n, On, oN, tRue, TRUE, ~, Null, "yes", !!str yes, 1:30, 2001-01-01, -a, ., +inf, nan]
numbers: [010, 08, 0o10, 0x1f, -0x1f, 0b11, 1_000, 1e3, .5, +1, 1.0, 1.10, !!int "7"]
encoded: !!binary RXhpc3Rz
"#;

fn check(bytes: impl AsRef<[u8]>) -> Value {
    WorkDir::new().with("app.yaml", bytes).run("check -o json app.yaml").report()
}

fn lines(found: &Value) -> Vec<u64> {
    found.as_array().unwrap().iter().map(|entry| entry["line"].as_u64().unwrap()).collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let (crlf, json) = (DENIED.replace('\n', "\r\n"), format!("{:#}", pod(&[TOLERATE_ALL])));
    let spellings = [
        crlf.clone().into_bytes(),
        format!("\u{feff}{DENIED}").into_bytes(),
        utf16(&crlf, u16::to_le_bytes),
        utf16(DENIED, u16::to_be_bytes),
        utf16(&json, u16::to_le_bytes),
        [DENIED.as_bytes(), b"# caf\xe9\n---\n--- # nothing\n...\n"].concat(),
        format!("{json}\n---\n").into_bytes(),
        json.into_bytes(),
        DENIED.replace("spec:\n", "spec: # a note\u{2028}").into_bytes(),
    ];
    let clean = check(DENIED);
    assert_eq!(clean["summary"]["denied"], 1);
    for spelling in spellings {
        assert_eq!(check(&spelling), clean, "{}", String::from_utf8_lossy(&spelling));
    }
}

#[test]
fn a_merge_key_overwrites_the_keys_above_it() {
    let merged = |spec| {
        check(format!("apiVersion: v1\nkind: Pod\nall: &all {{{TOLERATE_ALL}}}\nspec: {spec}"))
    };
    assert_eq!(merged("{tolerations: [], <<: *all}")["summary"]["denied"], 1);
    assert_eq!(merged("{<<: *all, tolerations: []}")["summary"]["allowed"], 1);
}

#[test]
fn a_value_that_the_api_server_would_refuse_is_named() {
    let error = |spec| {
        check(format!("apiVersion: v1\nkind: Pod\nspec: {spec}"))["errors"][0]["message"]
            .to_string()
    };
    assert_mentions(
        &error("{nodeSelector: {gpu: yes}}"),
        &["spec.nodeSelector.gpu", "boolean", "Put it in quotes"],
    );
    assert_mentions(
        &error("{containers: [{resources: {limits: {memory: 1GB}}}]}"),
        &["containers[0].resources.limits.memory", "not a quantity"],
    );
}

#[test]
fn a_broken_document_has_its_line_and_the_rest_are_checked() {
    let report = check(format!(
        "{DENIED}---\nkind: Pod\nname: \"open\n---\n- a list\n---\nspec: {{}}\n---\n{DENIED}"
    ));
    assert_eq!(
        (lines(&report["workloads"]), lines(&report["errors"])),
        (vec![1, 15], vec![9, 11, 13])
    );
    let causes = column(&report["errors"], "/message").join("\n");
    assert_mentions(&causes, &["not valid YAML", "not a Kubernetes object", "has no kind"]);
}

#[test]
fn a_misspelt_built_in_kind_is_not_skipped() {
    let report = check("apiVersion: v1\nkind: deployment\n---\napiVersion: v1\nkind: 'Pod '\n");
    assert_mentions(column(&report["errors"], "/message")[1], &["\"Pod \" is not a kind"]);
    assert_mentions(
        column(&report["errors"], "/message")[0],
        &["Use apiVersion: apps/v1 and kind: Deployment"],
    );
}

#[test]
fn items_of_lists_and_json_streams_have_their_own_lines() {
    let app = |name| named(name, pod(&[]));
    let report = check(format!(
        "kind: List\napiVersion: v1\nitems:\n- {}\n\n- {}\n",
        app("a"),
        list(&[app("b")])
    ));
    assert_eq!(lines(&report["workloads"]), [4, 6]);
    let report = check(format!("{}\n{{\"items\": [\n{},\n\n{}]}}", app("a"), app("b"), app("c")));
    assert_eq!(lines(&report["workloads"]), [1, 3, 5]);
    let of_the_api = r#"{"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}, "spec": {}}]}"#;
    let sorted = serde_json::from_str::<Value>(of_the_api).unwrap().to_string();
    for text in [of_the_api.to_owned(), format!("---\n{sorted}"), sorted] {
        assert_eq!(column(&check(text)["workloads"], "/name"), ["a"]);
    }
}

#[test]
fn a_list_longer_than_any_buffer_is_read_whole() {
    let mut app = pod(&[]);
    app["metadata"]["annotations"] = json!({"note": "é".repeat(1_001)});
    let text = format!("{:#}", list(&vec![app; 600]));
    let expected: Vec<_> = (1..)
        .zip(text.lines())
        .filter(|(_, line)| *line == "    {")
        .map(|(number, _)| number)
        .collect();
    assert_eq!((expected.len(), lines(&check(&text)["workloads"])), (600, expected));
    let cut = check(&text.as_bytes()[..text.len() / 2]);
    assert_mentions(column(&cut["errors"], "/message")[0], &["the file ends"]);
}

#[test]
fn documents_built_to_be_expensive_are_refused() {
    let levels = (0..30).map(|n| format!("a{}: &a{} [*a{n}, *a{n}]\n", n + 1, n + 1));
    let alias_bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    let chain = (0..300).map(|n| format!("a{}: &a{} [*a{n}]\n", n + 1, n + 1));
    let deep_aliases = format!("a0: &a0 x\n{}", chain.collect::<String>());
    for (text, cause) in [
        (alias_bomb, "aliases"),
        (deep_aliases, "200 levels"),
        (format!("a: {}", "[".repeat(100_000)), "limit"),
    ] {
        assert_mentions(column(&check(text)["errors"], "/message")[0], &[cause]);
    }
    WorkDir::new()
        .with("app.yaml", b"\0a\0:\0 \0b")
        .run("check app.yaml")
        .failed(&["app.yaml", "not text"]);
}
