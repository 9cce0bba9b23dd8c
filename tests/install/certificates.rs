//! Certificates are renewed and rolled over without failing a request.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use poolguard::server::tls::{CertBundle, KeyPair};
use serde_json::json;

use super::{Installation, POOLS};
use crate::support::api::Api;
use crate::support::local_cluster::CommandOutput;
use crate::support::objects::*;
use crate::support::process::Server;
use crate::support::{eventually, until};

pub const HOST: &str = "poolguard.poolguard.svc";
const DAY: Duration = Duration::from_hours(24);

fn read_secret(install: &Installation) -> CertBundle {
    let secret = eventually("the Secret", || {
        Some(install.admin().run("get secret poolguard-tls -o json"))
            .filter(|reply| reply.succeeded)
    })
    .json();
    let read = |key: &str| {
        String::from_utf8(
            BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default()).unwrap(),
        )
        .unwrap()
    };
    CertBundle {
        ca_bundle: read("ca.crt"),
        ca_key: read("ca.key"),
        server: KeyPair { certificate: read("tls.crt"), key: read("tls.key") },
    }
}

fn write_secret(install: &Installation, bundle: &CertBundle) {
    let data = json!({"ca.crt": bundle.ca_bundle, "ca.key": bundle.ca_key, "tls.crt": bundle.server.certificate, "tls.key": bundle.server.key});
    install
        .admin()
        .feed(
            "patch secret poolguard-tls --type merge --patch-file /dev/stdin",
            json!({"stringData": data}),
        )
        .ok();
}

/// Waits for a new certificate to be stored, and for each replica to serve it.
fn await_new_certificate(
    install: &Installation,
    old: &CertBundle,
    replicas: &[Server],
) -> CertBundle {
    let new = eventually("a new certificate", || {
        Some(read_secret(install))
            .filter(|new| new.server != old.server && new.server.key_matches_certificate())
    });
    let der = pem::parse(&new.server.certificate).unwrap().into_contents();
    let expiry =
        x509_parser::parse_x509_certificate(&der).unwrap().1.validity().not_after.timestamp()
            as f64;
    until("the switch", || {
        replicas
            .iter()
            .all(|replica| replica.metric("certificate_expiry_timestamp_seconds") == expiry)
    });
    new
}

/// Runs `events` while GPU pods are created.
fn under_load(install: &Installation, events: impl FnOnce()) {
    struct StopOnDrop<'f>(&'f AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (api, is_over) = (Api::of(&install.cluster, "tenant"), AtomicBool::new(false));
    let create = |path| {
        let mut written = pod(&[ONE_GPU]);
        written["metadata"] = json!({"generateName": "load-"});
        let answer = api.send("POST", path, &written);
        assert_eq!(answer.error(), None);
        assert_eq!(required_terms(&answer.body)[0]["matchExpressions"][0]["key"], "gpu");
    };
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                create("load/pods");
                thread::sleep(Duration::from_millis(50));
            }
        });
        // Only a new connection checks the certificate. The API server keeps 25 open, so a burst of
        // 40 requests makes it open more.
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                thread::scope(|burst| {
                    (0..40).for_each(|_| drop(burst.spawn(|| create("load/pods?dryRun=All"))))
                });
                thread::sleep(Duration::from_millis(400));
            }
        });
        events();
    });
}

#[test]
#[ignore = "needs a control plane"]
fn no_request_fails_through_a_renewal_a_rollover_a_policy_change_and_a_restart() {
    let install = Installation::with_policy(POOLS);
    let shop = install.cluster.tenant("load", json!({}));
    // A CA with nine years to go, and a certificate that falls due in a few seconds.
    let old_ca = CertBundle::default().renewed(HOST, SystemTime::now() - 300 * DAY, false).unwrap();
    let first =
        old_ca.renewed(HOST, SystemTime::now() - 60 * DAY + Duration::from_secs(8), false).unwrap();
    write_secret(&install, &first);
    let mut replicas = install.start(2);

    under_load(&install, || {
        let renewed = await_new_certificate(&install, &first, &replicas);
        assert_eq!(renewed.ca_bundle, first.ca_bundle);

        write_secret(&install, &CertBundle { ca_key: String::new(), ..renewed.clone() });
        let rolled = await_new_certificate(&install, &renewed, &replicas);
        assert!(
            rolled.ca_bundle.ends_with(&first.ca_bundle) && rolled.ca_bundle != first.ca_bundle
        );

        install.admin().run("delete secret poolguard-tls").ok();
        await_new_certificate(&install, &rolled, &replicas);

        install.set_policy(&POOLS.replace("dedicated=true", "reserved=true")).ok();
        install.await_policy();
        until("the policy", || {
            shop.dry_run(&pod(&[&tolerate("reserved")])).stderr.contains("pool \"payments\"")
        });

        let mut leaving = replicas.remove(0);
        leaving.terminate();
        until("the drain", || leaving.probe("/readyz") == (503, "draining\n".into()));
        install.serve_from(&replicas);
        assert!(leaving.process.wait().unwrap().success());
        replicas.extend(install.launch(1, &[]));
        install.serve_from(&replicas[1..]);
        replicas[0].terminate();
        assert!(replicas[0].process.wait().unwrap().success());
        assert!(
            replicas[1]
                .metric("decisions_total{webhook=\"mutate\",outcome=\"routed\",pool=\"gpu\"}")
                > 0.0
        );
    });
}

#[test]
#[ignore = "needs a control plane"]
fn a_replica_whose_clock_is_100_days_ahead_leaves_the_certificate_alone() {
    let install = Installation::with_policy(POOLS);
    let _first = install.start(1);
    let before = read_secret(&install);
    let library = CommandOutput::of(
        Command::new("faketime").args(["-f", "+0", "printenv", "LD_PRELOAD"]),
        "",
    )
    .ok();
    let ahead =
        [("LD_PRELOAD", library.trim()), ("FAKETIME", "+100d"), ("DONT_FAKE_MONOTONIC", "1")];
    let replica = [install.launch_deployment("poolguard", &[], &ahead)];
    install.service.cut();
    install.serve_from(&replica);

    let logged: serde_json::Value =
        serde_json::from_str(&replica[0].log_line("\"ready\"")).unwrap();
    let in_99_days = time::OffsetDateTime::from(SystemTime::now() + 99 * DAY).date().to_string();
    assert!(
        logged["timestamp"].as_str().unwrap() > &*in_99_days,
        "its clock is not ahead: {logged}"
    );
    assert_eq!(read_secret(&install), before);
}
