//! The matchConditions stay within the API server's limits, whatever the policy and the pod.

use std::sync::Arc;

use poolguard::admission::NodeIndex;
use poolguard::admission::match_conditions::MatchConditions;
use poolguard::policy::Policy;
use poolguard::reports::outage::held_up_pods;
use serde_json::{Value, json};

use super::Installation;
use crate::support::api::Api;
use crate::support::command::within;
use crate::support::objects::{pod, required_terms, tolerate};
use crate::support::process::Server;
use crate::support::{assert_mentions, policy_text, until, yaml};

/// For the conditions and selectors of all configurations together.
const MAX_WRITTEN_BYTES: usize = 180_000;
/// The pools whose routes are tried. Each has a namespace `team-N`, labelled `team: tN`.
const SAMPLED: [usize; 3] = [0, 17, 49];

/// A policy of like pools. In its text, `#` stands for a pool's number and `%` for that modulo 16.
struct Shape {
    pools: usize,
    route: &'static str,
    allow: &'static str,
    /// The labels and the limits of a pod that the route takes.
    routed: (&'static str, &'static str),
}

const SHAPES: [Shape; 8] = [
    Shape {
        pools: 200,
        route: "{namespaces: ['*'], podSelector: {matchLabels: {app: a#}}}, {namespaceSelector: {matchLabels: {key-%: t#}}}",
        allow: "",
        routed: ("app: a#", ""),
    },
    Shape {
        pools: 50,
        route: "{resources: ['vendor-#.example.com/gpu-*']}",
        allow: "{groups: ['team-#-*']}",
        routed: ("", "vendor-#.example.com/gpu-a: 1"),
    },
    Shape {
        pools: 500,
        route: "{namespaces: [team-#], resources: ['*/gpu-#']}, {namespaces: ['team-#-*'], deviceClasses: [gpu-#]}",
        allow: "{namespaces: [monitoring, guest-#]}",
        routed: ("", "example.com/gpu-#: 1"),
    },
    Shape {
        pools: 500,
        route: "{namespaces: ['*'], podSelector: {matchLabels: {key-#: a, other: b}}}",
        allow: "{namespaces: [guest-#], serviceAccounts: ['robot-#-*']}, {users: [user-#]}",
        routed: ("key-#: a, other: b", ""),
    },
    Shape {
        pools: 500,
        route: "{namespaceSelector: {matchLabels: {team: t#}}}",
        allow: "{namespaces: [guest-#]}",
        routed: ("", ""),
    },
    Shape {
        pools: 500,
        route: "{namespaceSelector: {matchExpressions: [{key: key-%, operator: NotIn, values: [none]}]}, resources: ['example.com/gpu-#*']}",
        allow: "",
        routed: ("", "example.com/gpu-#: 1"),
    },
    Shape {
        pools: 1_500,
        route: "{namespaces: [team-#, team-#-staging, 'team-#-preview-*']}",
        allow: "{namespaces: [guest-#]}",
        routed: ("", ""),
    },
    Shape {
        pools: 1_500,
        route: "{namespaces: ['*'], podSelector: {matchLabels: {example.com/key-#: some-long-value}}}",
        allow: "",
        routed: ("example.com/key-#: some-long-value", ""),
    },
];

fn numbered(text: &str, number: usize) -> String {
    text.replace('#', &number.to_string()).replace('%', &(number % 16).to_string())
}

impl Shape {
    fn policy(&self) -> String {
        let Self { route, allow, .. } = self;
        let pool = format!(
            "- {{name: p#, nodes: {{matchLabels: {{pool: p#}}}}, taints: ['example.com/pool-#:NoSchedule'], route: [{route}], allow: [{allow}]}}\n"
        );
        let pools: String = (0..self.pools).map(|number| numbered(&pool, number)).collect();
        format!("exempt: [exempt]\npools:\n{pools}")
    }

    fn routed_pod(&self, number: usize) -> Value {
        let [labels, limits] = [self.routed.0, self.routed.1]
            .map(|text| yaml(&numbered(&format!("{{{text}}}"), number)));
        let mut pod = within(&format!("team-{number}"), pod(&[]));
        pod["metadata"]["labels"] = labels;
        pod["spec"]["containers"][0]["resources"] = json!({"limits": limits});
        pod
    }
}

/// A pod that no route takes, with this many of everything that the conditions search.
fn large_pod(containers: usize, resources: usize, tolerations: usize, labels: usize) -> Value {
    let limits: Value =
        (0..resources).map(|number| (format!("other.org/{number:0>38}"), 1)).collect();
    let container = |number| json!({"name": format!("c{number}"), "image": "app", "resources": {"limits": limits}});
    let toleration =
        |number| json!({"key": format!("other.org/{number:0>63}"), "operator": "Exists"});
    let mut pod = within("ordinary", pod(&["automountServiceAccountToken: false"]));
    pod["spec"]["containers"] = (0..containers).map(container).collect();
    pod["spec"]["tolerations"] = (0..tolerations).map(toleration).collect();
    pod["metadata"]["labels"] =
        (0..labels).map(|number| (format!("other.org/{number:0>63}"), "v".repeat(63))).collect();
    pod
}

fn written_bytes(install: &Installation) -> usize {
    let configurations = install.configurations();
    let entries = configurations.iter().flat_map(|object| object["webhooks"].as_array().unwrap());
    entries
        .map(|entry| {
            entry["matchConditions"][0]["expression"].as_str().map_or(0, str::len)
                + entry["namespaceSelector"].to_string().len()
        })
        .sum()
}

/// How often the mutating and the validating webhook are called meanwhile.
fn calls_during(replica: &Server, action: impl FnOnce()) -> [f64; 2] {
    let calls = || {
        ["mutate", "validate"].map(|webhook| {
            replica.metric(&format!("review_duration_seconds_count{{webhook=\"{webhook}\"}}"))
        })
    };
    let before = calls();
    action();
    let after = calls();
    [after[0] - before[0], after[1] - before[1]]
}

#[test]
#[ignore = "needs a control plane"]
fn large_policies_fit_and_still_route_deny_and_skip() {
    let install = Installation::with_policy("");
    for number in SAMPLED {
        install.cluster.tenant(&format!("team-{number}"), json!({"team": format!("t{number}")}));
    }
    install.cluster.tenant("ordinary", json!({}));
    install.cluster.tenant("exempt", json!({}));
    let replica = install.start(1).remove(0);
    let api = Api::of(&install.cluster, "admin");
    let admit = |pod: &Value| assert_eq!(api.dry_run(pod).error(), None);

    for (index, shape) in SHAPES.iter().enumerate() {
        println!("routes like {}", shape.route);
        // The API server takes up a configuration a moment after it is written. This pool shows when.
        let marker = format!(
            "- {{name: marker, nodes: {{matchLabels: {{marker: a}}}}, taints: ['marker-{index}:NoSchedule']}}\n"
        );
        install.set_policy(&(shape.policy() + &marker)).ok();
        install.await_policy();
        let marked = within("ordinary", pod(&[&tolerate(&format!("marker-{index}"))]));
        until("the conditions", || {
            calls_during(&replica, || drop(api.dry_run(&marked))) == [1.0; 2]
        });
        let written = written_bytes(&install);
        assert!(written <= MAX_WRITTEN_BYTES, "{written} bytes");

        for number in SAMPLED {
            let routed = api.dry_run(&shape.routed_pod(number)).body;
            let pool = &required_terms(&routed)[0]["matchExpressions"][0]["values"][0];
            // A glob of an earlier pool may take the pod too.
            assert!(format!("p{number}").starts_with(pool.as_str().unwrap()), "{routed}");
            let trespasser = pod(&[&tolerate(&format!("example.com/pool-{number}"))]);
            assert_mentions(
                api.dry_run(&within("ordinary", trespasser)).error().unwrap(),
                &[&format!("pool \"p{number}\"")],
            );
        }

        let ordinary =
            pod(&["containers: [{name: a, image: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]"]);
        let skipped = [within("ordinary", ordinary.clone()), within("exempt", shape.routed_pod(0))];
        assert_eq!(calls_during(&replica, || skipped.iter().for_each(admit)), [0.0; 2]);
        let mut with_record = within("ordinary", ordinary);
        with_record["metadata"]["annotations"] = json!({"poolguard.dev/admitted-for": "{}"});
        assert_eq!(calls_during(&replica, || drop(api.dry_run(&with_record)))[0], 1.0);

        // The costliest pod that is searched, counting the tolerations that the API server adds.
        admit(&large_pod(64, 8, 54, 128));
        admit(&large_pod(400, 8, 1, 1));
        admit(&large_pod(1, 400, 500, 5_000));
        for count in [254, 300] {
            let groups: String =
                (0..count).map(|number| format!(" --as-group={number:0>96}")).collect();
            let create = format!(
                "create --dry-run=server -f - --as=someone --as-group=system:masters{groups}"
            );
            let trespasser = within("ordinary", pod(&[&tolerate("example.com/pool-49")]));
            install
                .cluster
                .admin_in("ordinary")
                .feed(&create, trespasser)
                .denied(&["pool \"p49\""]);
        }
    }

    install.set_policy(&SHAPES[4].policy()).ok();
    until("one call for a pod that is routed by its namespace's label", || {
        let routed = SHAPES[4].routed_pod(17);
        calls_during(&replica, || admit(&routed)) == [1.0; 2]
    });
}

fn parse(body: &str) -> Arc<Policy> {
    Arc::new(Policy::parse("policy", policy_text(body).as_bytes()).unwrap())
}

#[test]
fn a_condition_says_each_test_once() {
    let policy = parse(
        "
pools:
- {name: a, nodes: {matchLabels: {pool: a}}, taints: ['taint-a:NoSchedule'], allow: [{namespaces: [guest-a]}], route: [{resources: [example.com/a]}, {namespaces: [team], deviceClasses: [b]}]}
- {name: b, nodes: {matchLabels: {pool: b}}, taints: ['taint-b:NoSchedule'], allow: [{namespaces: [guest-b]}], route: [{resources: [example.com/a, example.com/b]}]}
",
    );
    let conditions =
        MatchConditions::new(&policy, &NodeIndex::new(policy.clone()), &Default::default());
    for condition in [conditions.pods.mutate.to_string(), conditions.pods.validate.to_string()] {
        for name in ["taint-a", "taint-b", "guest-a", "\"team\"", "example.com/a", "kube-system"] {
            assert_eq!(condition.matches(name).count(), 1, "{name} in {condition}");
        }
    }
}

#[test]
fn check_says_when_a_policy_is_too_large_to_test_exactly() {
    let notes = |shape: &Shape| held_up_pods(&parse(&shape.policy())).join("\n");
    assert_mentions(&notes(&SHAPES[3]), &["only some pods", "too large"]);
    assert!(!notes(&SHAPES[0]).contains("too large"));
    let many_keys = Shape { route: "{namespaceSelector: {matchLabels: {key-#: a}}}", ..SHAPES[0] };
    assert_mentions(&notes(&many_keys), &["every pod", "over 16 webhook entries"]);
}
