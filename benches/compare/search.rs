//! Searches for the slowest review among generated pods, policies and clusters. Each size is drawn
//! from up to its limit, so the search finds the products that no single limit bounds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use poolguard::admission::{self, ClusterView, NodeIndex, ObjectStore};
use poolguard::api::{Node, NodeSpec, ObjectName, PartialObject};
use poolguard::policy::Policy;
use poolguard::server::review::Review;
use serde_json::{Map, Value, json};

use crate::print_table_header;
use crate::support::objects::{REQUIRED, pod, review, workload};
use crate::support::policy_text;

const POLICIES: usize = 40;
const PODS_EACH: usize = 25;
const MAX_TIME: Duration = Duration::from_millis(200);

/// Draws sizes and shapes, and remembers them for the report.
struct Generator {
    rng: Rng,
    drawn: Vec<String>,
}

impl Generator {
    /// The limit itself in a third of the draws, and otherwise evenly spread over its magnitudes.
    fn size(&mut self, name: &str, limit: usize) -> usize {
        let size = if self.rng.usize(..3) == 0 {
            limit
        } else {
            (limit as f64).powf(self.rng.f64()) as usize
        };
        self.drawn.push(format!("{size} {name}"));
        size
    }

    fn shape(&mut self, name: &str, count: usize) -> usize {
        let shape = self.rng.usize(..count);
        self.drawn.push(format!("{name} #{shape}"));
        shape
    }

    fn policy(&mut self) -> (usize, String) {
        let pools = self.size("pools", 2_000);
        let (labels, taints, routes) =
            (self.shape("labels", 3), self.shape("taints", 3), self.shape("routes", 6));
        let (is_fenced, has_modes) = (self.rng.bool(), self.rng.bool());
        let pool = |n: usize| {
            let nodes = [
                json!({"pool": format!("p{n}")}),
                json!({format!("p{n}"): "y"}),
                json!({format!("p{n}"): "y", "zone": "a"}),
            ];
            let taint = [
                format!("dedicated=p{n}:NoSchedule"),
                format!("p{n}:NoExecute"),
                "shared:NoSchedule".into(),
            ];
            let mode = ["Enforce", "Warn", "Audit"][if has_modes { n % 3 } else { 0 }];
            let route = [
                json!({"namespaces": [format!("team-{n}")]}),
                json!({"namespaces": ["shop"]}),
                json!({"resources": [format!("*/r{n}*")]}),
                json!({"namespaceSelector": {"matchExpressions": [{"key": format!("k{n}"), "operator": "DoesNotExist"}]}, "serviceAccounts": ["other"]}),
                json!({"namespaces": ["*"], "podSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [format!("a{n}")]}]}}),
                json!({"deviceClasses": [format!("class-{n}")]}),
            ];
            json!({
                "name": format!("p{n}"), "nodes": {"matchLabels": nodes[labels]}, "taints": [taint[taints]], "route": [route[routes]],
                "allow": [{"groups": [format!("g{n}-*")]}],
                "onTrespass": if is_fenced { "Fence" } else { "Deny" },
                "mode": mode,
            })
        };
        (pools, policy_text(&format!("pools: {}", (0..pools).map(pool).collect::<Value>())))
    }

    /// Some nodes lack their pool's labels and some its taints.
    fn cluster(&mut self, policy: &Arc<Policy>, pools: usize) -> ObjectStore {
        let mut node_index = NodeIndex::new(policy.clone());
        for n in 0..self.size("nodes", 5_000) {
            let pool = format!("p{}", n % pools);
            let mut labels = json!({"kubernetes.io/hostname": format!("n{n}"), "zone": "a"});
            if n % 7 > 0 {
                json_patch::merge(&mut labels, &json!({"pool": pool, &pool: "y"}));
            }
            let taints = json!([{"key": "dedicated", "value": pool, "effect": "NoSchedule"}, {"key": pool, "effect": "NoExecute"}, {"key": "shared", "effect": "NoSchedule"}]);
            let node = json!({"metadata": {"name": format!("n{n}"), "labels": labels}, "spec": {"taints": if n % 5 > 0 { taints } else { json!([]) }}});
            node_index.insert(Node::from(
                serde_json::from_str::<PartialObject<NodeSpec>>(&node.to_string()).unwrap(),
            ));
        }
        let mut store = ObjectStore { node_index: Some(node_index), ..ObjectStore::default() };
        store.namespaces.insert(ObjectName::global("shop"), Default::default());
        store
    }

    fn terms(&mut self) -> Value {
        let shape = self.shape("affinity", 7);
        let count = self.size("entries", 6_600);
        let expression = |key: &str, operator, value| json!({"key": key, "operator": operator, "values": [value]});
        let each = |entry: &dyn Fn(usize) -> Value| (0..count).map(entry).collect::<Value>();
        let named = |prefix| {
            each(
                &|n| json!({"matchFields": [expression("metadata.name", "In", format!("{prefix}{n}"))]}),
            )
        };
        match shape {
            0 => Value::Null,
            1 => named("n"),
            2 => named("absent-"),
            3 => each(
                &|n| json!({"matchExpressions": [expression(&format!("k{n}"), "NotIn", "v".into())]}),
            ),
            4 => {
                json!([{"matchExpressions": each(&|n| expression("pool", "NotIn", format!("x{n}")))}])
            }
            5 => {
                each(&|n| json!({"matchExpressions": [expression("pool", "In", format!("p{n}"))]}))
            }
            _ => each(
                &|n| json!({"matchExpressions": [expression("kubernetes.io/hostname", "In", format!("n{n}"))]}),
            ),
        }
    }

    fn review(&mut self) -> String {
        let (shape, count) = (self.shape("tolerations", 4), self.size("tolerations", 990));
        let toleration = |n: usize| match shape {
            0 if n + 1 == count => json!({"operator": "Exists"}),
            0 | 1 => json!({"key": "dedicated", "value": format!("p{n}")}),
            2 => json!({"key": format!("p{n}"), "operator": "Exists"}),
            _ => json!({"key": "shared", "value": format!("v{n}")}),
        };
        let containers = self.size("containers", 20_000);
        let names = self.size("resources each", (300_000 / containers).min(900));
        let limits: Map<_, _> = (0..names).map(|n| (format!("a.io/r{n}"), json!("1"))).collect();
        let claim = |n| json!({"name": format!("c{n}"), "resourceClaimName": format!("c{n}")});
        let mut written = pod(&[]);
        written["spec"] = json!({
            "tolerations": (0..count).map(toleration).collect::<Value>(),
            "containers": vec![json!({"resources": {"limits": limits}}); containers],
            "resourceClaims": (1..self.size("claims", 100)).map(claim).collect::<Value>(),
            "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": self.terms()}}},
            "schedulingGates": [{"name": "queue"}],
        });
        let mut request = match self.shape("request", 4) {
            0 => review("shop", &written, None),
            1 => review("shop", &workload("DaemonSet", &written), None),
            2 => review("shop", &workload("Deployment", &written), None),
            _ => {
                written["spec"]["containers"]
                    .as_array_mut()
                    .unwrap()
                    .truncate(containers.div_ceil(2));
                let mut released = written.clone();
                released["spec"]["schedulingGates"].take();
                review("shop", &released, Some(&written))
            }
        };
        request["request"]["userInfo"]["groups"] =
            (0..self.size("groups", 1_000)).map(|n| format!("g{n}-x")).collect();
        request.to_string()
    }
}

pub fn run() {
    let mut generator = Generator { rng: Rng::with_seed(1), drawn: Vec::new() };
    let (mut timed, mut at_the_limit) = (Vec::new(), 0);
    for _ in 0..POLICIES {
        generator.drawn.clear();
        let (pools, text) = generator.policy();
        let policy = Arc::new(Policy::parse("generated", text.as_bytes()).unwrap());
        let (store, unanswered) = (generator.cluster(&policy, pools), BTreeSet::new());
        let (stores, shared) = ([&store], generator.drawn.len());
        for _ in 0..PODS_EACH {
            generator.drawn.truncate(shared);
            let body = generator.review();
            for judge in [admission::mutate, admission::validate] {
                let (start, cluster) = (Instant::now(), ClusterView::new(&stores, &unanswered));
                let verdict = Review::parse(body.as_bytes())
                    .map(|review| judge(&policy, &cluster, &review.request));
                drop(verdict.map(|verdict| serde_json::to_vec(&verdict.patch)));
                timed.push((start.elapsed(), body.len(), generator.drawn.join(", ")));
                at_the_limit += usize::from(cluster.work.has_run_out());
            }
        }
    }
    timed.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
    println!(
        "{} reviews, of which {at_the_limit} reached the limit of steps. The slowest:\n",
        timed.len()
    );
    print_table_header(&["ms", "KB", "Drawn"]);
    timed.iter().take(8).for_each(|(time, bytes, drawn)| {
        println!("| {} | {} | {drawn} |", time.as_millis(), bytes / 1_000)
    });
    assert!(timed[0].0 <= MAX_TIME, "a review took over {MAX_TIME:?}");
}
