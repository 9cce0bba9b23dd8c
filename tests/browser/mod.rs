//! The page of pools, in headless Chromium.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::command::{WorkDir, host, namespace, running};
use crate::support::local_cluster::CommandOutput;
use crate::support::objects::ONE_GPU;

const PAGE: &str = "pools --policy policy.yaml --snapshot cluster.json -o html";
/// For the tests' scripts.
const HELPERS: &str = r#"
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((found) => found.textContent);
const cells = (section) => all(`#${section} tbody tr`).map((row) => [...row.cells].map((cell) => cell.textContent));
const type = (id, text) => Object.assign(document.getElementById(id), { value: text }).dispatchEvent(new Event("input"));
const open = (selector) => Promise.all(all(selector).map((details) => new Promise((done) => { details.ontoggle = done; details.open = true; })));
"#;

/// Opens the page, and returns what the body of this async function does.
fn evaluate(dir: &WorkDir, flags: &[&str], script: &str) -> Value {
    let errors = "<script>const errors = []; onerror = (error) => errors.push(error); onsecuritypolicyviolation = (event) => errors.push(event.blockedURI)</script>";
    let test = format!(
        r#"<script type="module">{HELPERS} const value = await (async () => {{ {script} }})(); document.title = "@" + encodeURIComponent(JSON.stringify([errors, value])) + "@";</script>"#
    );
    dir.write(
        "page.html",
        dir.run(PAGE).ok().replacen("<body>", &format!("<body>{errors}"), 1) + &test,
    );
    let mut chromium = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/chromium"));
    chromium
        .args(flags)
        .args(["--virtual-time-budget=5000", "--dump-dom"])
        .arg(format!("file://{}/page.html", dir.0.path().display()));
    let document = CommandOutput::of(&mut chromium, "").stdout;
    let encoded = document
        .split_once("<title>@")
        .and_then(|(_, rest)| rest.split('@').next())
        .expect("the script did not finish");
    let (errors, value): (Vec<String>, Value) =
        serde_json::from_slice(&Vec::from_iter(percent_encoding::percent_decode_str(encoded)))
            .unwrap();
    assert_eq!(errors, [""; 0]);
    value
}

fn company() -> WorkDir {
    let policy = include_str!("../../examples/company/policy.yaml").replace("2027-", "2999-");
    WorkDir::new()
        .with("policy.yaml", policy)
        .with("cluster.json", include_str!("../../examples/company/cluster.yaml"))
}

#[test]
#[ignore = "needs Chromium"]
fn it_shows_use_access_findings_and_exceptions() {
    let script = r##"
        all("#access button").find((button) => button.textContent.startsWith("Until 2999-01")).click();
        return [texts(".totals b"), texts(".pool h3"), cells("pools").slice(0, 2), cells("access"), cells("findings"), cells("exceptions"), texts("[popover]")];"##;
    let shown = evaluate(&company(), &[], script);
    assert_eq!(shown[0], json!(["15", "35 of 44", "2", "0", "0"]));
    assert_eq!(shown[1], json!(["h100", "l4", "payments", "spot", "general", "Control plane"]));
    assert_eq!(shown[2], json!([["research", "16", "2"], ["speech", "6", "3"]]));
    assert_eq!(
        [&shown[3][2], &shown[3][6]],
        [
            &json!(["payments", "", "Routed", "", "", "", ""]),
            &json!(["vision", "", "", "Until 2999-01-12", "", "", "Default"])
        ]
    );
    assert_mentions(
        &shown[4].to_string(),
        &["shop/cache", "cache-0, cache-1", "kubectl rollout restart"],
    );
    assert_mentions(
        &shown[5][0].to_string(),
        &["vision", "paper deadline", "2999-01-12 00:00 UTC"],
    );
    assert_mentions(&shown[6].to_string(), &["vision in h100", "line 18 of policy.yaml"]);
}

#[test]
#[ignore = "needs Chromium"]
fn it_is_filtered_by_namespace_and_by_pool() {
    let script = r#"
        const shown = () => [texts(".pool h3"), cells("access").map((row) => row[0]), cells("findings").length, cells("exceptions").length];
        const steps = [["namespace", "vision"], ["namespace", "sho"], ["namespace", ""], ["pool", "spot"], ["pool", "nothing"]];
        return [steps.map((step) => (type(...step), shown())), location.hash];"#;
    let shown = evaluate(&company(), &[], script);
    assert_eq!(shown[0][0], json!([["h100", "general"], ["vision"], 0, 1]));
    assert_eq!(shown[0][1], json!([["h100", "l4", "general"], ["shop"], 1, 0]));
    assert_eq!(shown[0][3], json!([["spot"], ["ci", "monitoring", "search", "kube-system"], 0, 1]));
    assert_eq!(
        [&shown[0][4], &shown[1]],
        [&json!([[], [], 0, 0]), &json!("#namespace=&pool=nothing")]
    );
}

#[test]
#[ignore = "needs Chromium"]
fn it_follows_the_colour_scheme_and_fits_a_narrow_window() {
    let script = "return [getComputedStyle(document.body).backgroundColor, document.documentElement.scrollWidth <= innerWidth];";
    let shown = [1, 0].map(|scheme| {
        evaluate(
            &company(),
            &["--window-size=500,800", &format!("--blink-settings=preferredColorScheme={scheme}")],
            script,
        )
    });
    assert_eq!(shown, [json!(["rgb(245, 246, 248)", true]), json!(["rgb(15, 18, 22)", true])]);
}

#[test]
#[ignore = "needs Chromium"]
fn names_and_reasons_stay_text() {
    let markup = "</script><!--<img src=x onerror=alert(1)>{data}";
    let policy = format!(
        "pools: [{{name: constructor, nodes: {{matchLabels: {{a: b}}}}, taints: ['a:NoSchedule'], allow: [{{users: ['{markup}'], reason: \"{markup}\\u202e\"}}]}}]"
    );
    let (mut node, mut pod) = (host("node a=b a:NoSchedule"), running("__proto__/pod node", &[]));
    for text in [&mut node["metadata"]["name"], &mut pod["spec"]["nodeName"]] {
        *text = markup.into();
    }
    pod["metadata"]["name"] = markup.into();
    let dir = WorkDir::with_policy(&policy).with_snapshot(&[node, pod]);
    let shown = evaluate(
        &dir,
        &[],
        r#"await open("details"); return [all("img").length, cells("exceptions")[0][2], cells("findings")[0][0], cells("pools")];"#,
    );
    assert_eq!(
        shown,
        json!([
            0,
            format!("{markup}\\u{{202e}}"),
            format!("__proto__/{markup}Pod"),
            [["__proto__", "1"], [markup, "1"]]
        ])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn with_500_pools_and_5000_nodes_it_draws_a_part_and_finds_the_rest() {
    let pool = |n| {
        format!(
            "- {{name: p{n}, nodes: {{matchLabels: {{pool: p{n}}}}}, taints: ['p{n}:NoSchedule'], route: [{{namespaces: [team-{n}]}}]}}\n"
        )
    };
    let nodes = (0..5_000)
        .map(|n| host(&format!("node-{n} pool=p{0} p{0}:NoSchedule +nvidia.com/gpu=8", n % 500)));
    let tenants = (0..500).flat_map(|n| {
        [
            namespace(&format!("team-{n}"), json!({})),
            running(&format!("team-{n}/app node-{n}"), &[ONE_GPU]),
        ]
    });
    let dir = WorkDir::with_policy(&format!("pools:\n{}", String::from_iter((0..500).map(pool))))
        .with_snapshot(&Vec::from_iter(nodes.chain(tenants)));
    let script = r##"
        const first = [texts(".totals b").slice(0, 2), all("main *").length < 2000, all(".pool").length];
        document.querySelector("#pools > button").click();
        const more = all(".pool").length;
        type("namespace", "team-499");
        return [first, more, texts(".pool h3"), cells("access")];"##;
    assert_eq!(
        evaluate(&dir, &[], script),
        json!([[["5,000", "500 of 40,000"], true, 12], 36, ["p499"], [["team-499", "Routed"]]])
    );
}
