//! Reading a policy: the ways that people save one, and each way to get one wrong.

use poolguard::policy::Policy;

use crate::support::{assert_mentions, policy_text, yaml};

const EXAMPLES: [&str; 3] = [
    include_str!("../../examples/gpu.yaml"),
    include_str!("../../examples/dedicated-team.yaml"),
    include_str!("../../examples/spot.yaml"),
];

fn meaning(bytes: impl AsRef<[u8]>) -> String {
    let shown = format!(
        "{:?}",
        Policy::parse("p.yaml", bytes.as_ref()).unwrap_or_else(|error| panic!("{error}"))
    );
    // The lines that rules are on are no part of it.
    shown.split("line: ").map(|part| part.trim_start_matches(char::is_numeric)).collect()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    Policy::parse("p.yaml", bytes.as_ref()).expect_err("a refusal").to_string()
}

/// The field goes on line 6.
fn pool_error(field: &str) -> String {
    error(policy_text(&format!(
        "pools:\n- name: a\n  nodes: {{matchLabels: {{a: b}}}}\n  {field}\n"
    )))
}

#[test]
fn a_policy_means_the_same_however_it_was_saved() {
    for clean in EXAMPLES {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect()
        };
        let variants: [Vec<u8>; 6] = [
            clean.replace('\n', "\r\n").into(),
            format!("\u{feff}{clean}").into(),
            format!("---\n# nothing\n---\n{clean}---\n").into(),
            format!("{:#}", yaml(clean)).into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for variant in variants {
            assert_eq!(meaning(variant), meaning(clean));
        }
    }
}

#[test]
fn both_spellings_of_a_taint_and_unquoted_values_mean_the_same() {
    let pool = |rest| meaning(policy_text(&format!("pools: [{{name: a, {rest}}}]")));
    assert_eq!(
        pool(
            "nodes: {matchLabels: {gpu: true, v: 1.10}}, taints: [{key: a, value: true, effect: NoExecute}]"
        ),
        pool("nodes: {matchLabels: {gpu: 'true', v: '1.10'}}, taints: ['a=true:NoExecute']"),
    );
}

#[test]
fn a_list_with_every_entry_commented_out_is_empty() {
    assert_eq!(
        meaning(policy_text("exempt:\ncontrolPlane:\n  allow:\npools:\n# - name: a\n")),
        meaning(policy_text(""))
    );
}

#[test]
fn mistakes_at_the_top_level_are_refused_with_line_cause_and_fix() {
    for (body, parts) in [
        ("poolz: []", ["p.yaml:3:1:", "unknown field `poolz`", "`pools`"]),
        ("mode: Warn\nmode: Audit", ["p.yaml:4:1:", "duplicate", "remove one"]),
        ("mode: enforce", ["p.yaml:3:7:", "`enforce`", "`Enforce`"]),
        ("exempt: kube-flannel", ["p.yaml:3:9:", "a list belongs here", "[a, b]"]),
        ("exempt: [*]", ["p.yaml:3:", "not valid YAML", "in quotes"]),
        ("exempt: ['a, b']", ["p.yaml:3:", "not a namespace name", "one name to an entry"]),
        ("controlPlane: {enabled: 'no'}", ["p.yaml:3:", "true or false", "without quotes"]),
        ("controlPlane: {route: []}", ["p.yaml:3:", "unknown field `route`", "`allow`"]),
        (
            "pools: [{name: a, taints: ['a:NoSchedule']}]",
            ["p.yaml:3:", "has no nodes", "Add nodes"],
        ),
        ("pools: [{name: controlPlane}]", ["p.yaml:3:", "built in", "rename"]),
        ("pools:\n- {name: a}\n- {name: a}", ["p.yaml:5:", "two pools are named \"a\"", "Rename"]),
        ("pools: [{name: a, nodes: {}}]", ["p.yaml:3:", "selector is empty", "Add matchLabels"]),
        ("pools: [{name: a, nodes: {matchLabels: {a: }}}]", ["p.yaml:3:", "no value", "Exists"]),
        (
            "pools: [{name: a, nodes: {matchLabels: {a b: c}}}]",
            ["p.yaml:3:", "not a label key", "Write"],
        ),
        (
            "pools: [{name: a, nodes: {matchLabels: {a: 'c*'}}}]",
            ["p.yaml:3:", "not a label value", "no globs"],
        ),
        (&format!("---\n{}", policy_text("")), ["p.yaml:4:", "a second policy", "Move its pools"]),
    ] {
        assert_mentions(&error(policy_text(body)), &parts);
    }
}

#[test]
fn mistakes_in_a_pool_are_refused_with_line_cause_and_fix() {
    let selecting = |expressions| {
        format!("route: [{{namespaceSelector: {{matchExpressions: [{expressions}]}}}}]")
    };
    for (field, cause, fix) in [
        ("taints: [a=b]", "has no effect", "key=value:NoSchedule"),
        ("taints: ['a=b:Noschedule']", "not an effect", "Use NoSchedule"),
        ("taints: ['a=b:NoSchedule', 'a=c:NoSchedule']", "listed twice", "Keep one"),
        (
            "taints: ['node.kubernetes.io/not-ready:NoExecute']",
            "comes and goes",
            "under tolerations",
        ),
        ("route: [{}]", "rule is empty", "Remove it"),
        ("route: [{namespaces: []}]", "list is empty", "Name a namespace"),
        ("route: [{namespaces: , resources: [a]}]", "a list belongs here", "Write"),
        ("route: [{podSelector: {matchLabels: {a: b}}}]", "open to all", "[\"*\"]"),
        ("route: [{serviceAccounts: [a]}]", "open to all", "Add namespaces"),
        ("route: [{groups: [sre]}]", "cannot match users or groups", "move this to allow"),
        (&selecting("{key: a, operator: In}"), "needs values", "List"),
        (&selecting("{key: a, operator: Exists, values: [b]}"), "takes no values", "Remove"),
        (
            &selecting("{key: a, operator: In, values: [b]}, {key: a, operator: In, values: [c]}"),
            "nothing can match",
            "one In",
        ),
        ("allow: [{namespaces: [a], resources: [b]}]", "cannot forge", "route"),
        ("allow: [{serviceAccounts: [a]}]", "any tenant can create", "Add namespaces"),
        (
            "allow: [{namespaces: [a], serviceAccounts: [a/b]}]",
            "not a service account name",
            "name alone",
        ),
        ("allow: [{groups: ['system:authenticated']}]", "covers a controller", "by namespaces"),
        ("allow: [{groups: ['system:serviceaccounts:*']}]", "covers a controller", "by namespaces"),
        (
            "allow: [{users: ['system:serviceaccount:kube-system:job-controller']}]",
            "covers a controller",
            "instead",
        ),
        (
            "allow: [{namespaces: ['*'], serviceAccounts: [a]}]",
            "any tenant can create",
            "other than \"*\"",
        ),
        ("route: [{resources: [gpu]}]", "not a resource name", "such as nvidia.com/gpu"),
        ("spill: true\n  placement: Preferred", "spill does nothing", "Remove one"),
        ("weight: 5", "does nothing", "placement: Preferred"),
        ("weight: 101\n  placement: Preferred", "out of range", "1 to 100"),
        ("tolerations: [{operator: Exists}]", "no key", "Name the taint"),
        ("tolerations: [{key: a, operator: Exists, value: b}]", "takes no value", "use Equal"),
        ("tolerations: [{key: a, tolerationSeconds: 5}]", "only for NoExecute", "Add effect"),
        (
            "tolerations: [{key: a, effect: NoExecute, tolerationSeconds: 5}]\n  taints: ['a:NoExecute']",
            "for ever",
            "Remove",
        ),
    ] {
        assert_mentions(&pool_error(field), &["p.yaml:6:", cause, fix]);
    }
}

#[test]
fn mistakes_in_workloads_are_refused_with_line_cause_and_fix() {
    let entry =
        "- {group: example.com, kind: Trainer, resource: trainers, templates: [spec.template]}\n";
    let deep = ["a"; 17].join(".");
    for (right, wrong, cause) in [
        ("example.com", "example.com/v1", "without the version"),
        ("example.com", "apps", "not the group of a custom resource"),
        ("Trainer", "trainer", "as in a manifest"),
        ("trainers", "Trainers", "kubectl api-resources"),
        ("spec.template", "", "1 to 32 paths"),
        ("spec.template", ".spec.template", "joined by dots"),
        ("spec.template", "'spec.workers[0]'", "[*] after a list"),
        ("spec.template", &deep, "limit of 16 fields"),
    ] {
        let body = format!("workloads:\n{}", entry.replace(right, wrong));
        assert_mentions(&error(policy_text(&body)), &["p.yaml:4:", cause]);
    }
    assert_mentions(
        &error(policy_text(&format!("workloads:\n{entry}{entry}"))),
        &["p.yaml:5:", "listed twice"],
    );
}

#[test]
fn every_problem_is_reported_at_once() {
    assert_mentions(&pool_error("taints: [a]\n  weight: 5"), &["p.yaml:6:", "\np.yaml:7:"]);
}

#[test]
fn an_empty_foreign_or_huge_file_is_never_taken_for_a_policy() {
    assert_mentions(&error("# to do\n"), &["there is no policy here"]);
    assert_mentions(
        &error("apiVersion: v1\nkind: ConfigMap\n"),
        &["expected `poolguard.dev/v1alpha1`"],
    );
    assert_mentions(&error(policy_text(&"#".repeat(1 << 20))), &["limit of 1 MiB"]);
}

#[test]
fn an_error_carries_no_terminal_escapes() {
    for body in ["\"a\\e[2J\": 1", "exempt: [\"a\\e[2J\"]"] {
        assert!(!error(policy_text(body)).contains('\x1b'), "{body}");
    }
}

#[test]
fn a_misuse_of_a_label_value_the_default_or_an_expiry_is_refused() {
    for (field, cause) in [
        ("taints: ['t=$(value):NoSchedule']", "in a pool with perNamespaceLabel"),
        ("perNamespaceLabel: team", "exactly one label of its nodes"),
        (
            "perNamespaceLabel: team\n  taints: ['t=x-$(value):NoSchedule']",
            "must be the whole value",
        ),
        ("default: true\n  taints: ['t:NoSchedule']", "the default pool reserves nothing"),
        ("default: true\n  placement: Preferred", "the default pool holds its pods"),
        (
            "default: true\n- {name: b, nodes: {matchLabels: {a: c}}, default: true}",
            "only one pool can be the default",
        ),
        ("runtimeClassName: nvidia", "this pool has no route"),
        ("runtimeClassName: Nvidia", "not a RuntimeClass name"),
        ("route: [{namespaces: [a], expires: 2027-03-01}]", "only an allow rule takes expires"),
        ("allow: [{expires: 2027-03-01}]", "this rule is empty"),
        ("allow: [{namespaces: [a], expires: 2027-02-30}]", "is not a date"),
        ("allow: [{namespaces: [a], expires: 2027-03-01T09:00}]", "a time with its offset"),
        ("allow: [{namespaces: [a], expires: }]", "one name or value belongs here"),
    ] {
        assert_mentions(&pool_error(field), &[cause]);
    }
}

#[test]
fn the_schema_tells_the_fields_of_a_route_from_those_of_an_allow_rule() {
    let schema = Policy::schema().to_value();
    for (rule, in_route) in [
        ("{resources: [a/b]}", true),
        ("{users: [a]}", false),
        ("{namespaces: [a], expires: '2027-03-01', reason: b}", false),
    ] {
        let fits = |list| {
            jsonschema::is_valid(
                &schema,
                &yaml(&policy_text(&format!("pools: [{{name: a, {list}: [{rule}]}}]"))),
            )
        };
        assert_eq!([fits("route"), fits("allow")], [in_route, !in_route], "{rule}");
    }
}
