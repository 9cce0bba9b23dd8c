//! A pod cut down to what placement reads, in a form that replicas share.
//!
//! A pod is about 10 KB and a cluster may hold 150,000, but few differ in what is kept here.

use std::collections::HashSet;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{ParseError, parse};
use crate::api::{Labels, Pod, SchedulingSpec, Text, nullable};

/// A pod's labels and spec, each as JSON for a view to borrow from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InternedPod {
    labels: Rc<str>,
    spec: Rc<str>,
    /// Where the spec is in its object, for errors.
    place: &'static str,
}

impl InternedPod {
    /// The view that admission takes.
    pub fn pod(&self) -> Result<Pod<'_>, ParseError> {
        Ok(Pod::new(self.labels()?, parse(self.place, &self.spec)?))
    }

    /// The rest of what the scheduler reads.
    pub fn scheduling(&self) -> Result<SchedulingSpec<'_>, ParseError> {
        parse(self.place, &self.spec)
    }

    pub fn labels(&self) -> Result<Labels<'_>, ParseError> {
        parse("metadata.labels", &self.labels)
    }

    /// The same for sketches from one census that have equal specs, and cheap to compare.
    pub fn spec_identity(&self) -> usize {
        self.spec.as_ptr().addr()
    }

    /// The same for equal sketches from one census.
    pub fn identity(&self) -> (usize, usize) {
        (self.labels.as_ptr().addr(), self.spec_identity())
    }
}

/// Keeps one copy of each text.
#[derive(Debug, Default)]
pub(super) struct Interner(HashSet<Rc<str>>);

impl Interner {
    pub fn share(&mut self, text: &str) -> Rc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let shared = Rc::<str>::from(text);
            self.0.insert(shared.clone());
            shared
        })
    }

    pub fn interned(
        &mut self,
        labels: Raw<'_>,
        mut spec: Spec<'_>,
        place: &'static str,
    ) -> Result<InternedPod, ParseError> {
        spec.volumes.retain(|volume| volume.persistent_volume_claim.is_some());
        Ok(InternedPod {
            labels: self.share_json(labels.map_or("{}", RawValue::get)),
            spec: self.share_json(&serde_json::to_string(&spec)?),
            place,
        })
    }

    /// A line break is never inside a JSON string, so the indentation after it can go.
    fn share_json(&mut self, json: &str) -> Rc<str> {
        if !json.contains('\n') {
            return self.share(json);
        }
        self.share(&json.lines().map(str::trim_ascii).collect::<String>())
    }
}

pub(super) type Raw<'a> = Option<&'a RawValue>;

/// Declares a struct that passes the listed fields through unread, and drops all others.
macro_rules! kept {
    ($name:ident { $($raw:ident),* ; $($own:tt)* }) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name<'a> {
            $(#[serde(borrow, skip_serializing_if = "Option::is_none")] pub $raw: Raw<'a>,)*
            $($own)*
        }
    };
}

kept!(Spec {
    node_selector, tolerations, runtime_class_name, resource_claims, service_account_name,
    service_account, resources, overhead, host_network, topology_spread_constraints,
    scheduler_name, scheduling_gates, priority, priority_class_name;
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub node_name: Text<'a>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    containers: Vec<Container<'a>>,
    #[serde(borrow, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    init_containers: Vec<Container<'a>>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    volumes: Vec<Volume>,
});
kept!(Affinity { node_affinity, pod_affinity, pod_anti_affinity; });
kept!(Container { resources, ports, restart_policy; });

impl Spec<'_> {
    /// Stands for the claims that a StatefulSet adds to each pod.
    pub fn claim_a_volume(&mut self) {
        self.volumes.push(Volume { persistent_volume_claim: Some(Present {}) });
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    #[serde(alias = "ephemeral")]
    persistent_volume_claim: Option<Present>,
}

#[derive(Serialize, Deserialize)]
struct Present {}
