//! What an Event is about, on which object it goes, and what it says.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;

use super::event_selection::{Candidate, id_of};
use super::watched_cluster::WatchedCluster;
use crate::api::{ObjectKind, Text};
use crate::controller::events::WantedEvent;
use crate::reports::audit::{AuditFinding, FindingKind, Fix, FixMethod};
use crate::reports::explain::PendingCause;
use crate::reports::formatting::short_list;
use crate::snapshot::{Reference, SnapshotKind};

/// Watches do not keep step with one another, and a new node is tainted within a second.
const FINDING_DELAY: Duration = Duration::from_secs(4);
/// Most pods that the scheduler turns down once are placed within moments.
const PENDING_DELAY: Duration = Duration::from_secs(15);
/// A command for many nodes would be cut off.
const MAX_COMMAND_BYTES: usize = 300;

pub struct Subject<'a> {
    object: Object<'a>,
    reason: &'static str,
    text: Matter<'a>,
}

enum Object<'a> {
    Workload(&'a Reference),
    /// By its namespace and name.
    Pod(&'a str, &'a str),
    Node(&'a str),
    Policy(&'a ObjectReference),
}

enum Matter<'a> {
    Finding(&'a AuditFinding),
    Pending(&'a PendingCause),
}

pub struct Subjects<'a> {
    pub cluster: &'a WatchedCluster,
    pub config_map: Option<&'a ObjectReference>,
    pub is_enforced: bool,
}

/// `None` for a kind that nobody need act on.
fn reason_for(kind: FindingKind) -> Option<&'static str> {
    Some(match kind {
        FindingKind::Misplaced => "Misplaced",
        FindingKind::Denied => "WouldBeDenied",
        FindingKind::NoPods => "NoPods",
        FindingKind::MissingRuntimeClass => "MissingRuntimeClass",
        FindingKind::MissingTaint => "MissingTaint",
        FindingKind::MissingLabel => "MissingLabel",
        FindingKind::OpenControlPlane => "OpenControlPlane",
        FindingKind::ExpiringAllow => "ExpiringAllow",
        FindingKind::Undecided
        | FindingKind::Moved
        | FindingKind::EmptyPool
        | FindingKind::ExpiredAllow
        | FindingKind::UnusedAllow
        | FindingKind::UnusedExempt => return None,
    })
}

impl<'a> Subjects<'a> {
    pub fn of_finding(
        &self,
        finding: &'a AuditFinding,
    ) -> impl Iterator<Item = Candidate<'a, Subject<'a>>> {
        let objects = match &finding.workload {
            Some(workload) if self.cluster.workload(workload).is_some() => {
                vec![Object::Workload(workload)]
            }
            // Its controller is of a kind that is not watched.
            Some(workload) => {
                finding.pods.iter().map(|pod| Object::Pod(&workload.namespace, pod)).collect()
            }
            None if finding.nodes.is_empty() => {
                self.config_map.map(Object::Policy).into_iter().collect()
            }
            None => finding.nodes.iter().map(|node| Object::Node(node)).collect(),
        };
        objects.into_iter().filter_map(move |object| {
            // Several rules of one pool can be near their end, while a workload's message changes with its pods.
            let rule = matches!(object, Object::Policy(_)).then_some(&finding.message);
            let subject = Subject {
                object,
                reason: reason_for(finding.kind)?,
                text: Matter::Finding(finding),
            };
            self.candidate(
                subject,
                id_of((&finding.pool, finding.is_note, self.is_enforced, rule)),
                FINDING_DELAY,
            )
        })
    }

    pub fn of_pending(
        &self,
        pod: &'a Reference,
        cause: &'a PendingCause,
    ) -> Option<Candidate<'a, Subject<'a>>> {
        let subject = Subject {
            object: Object::Workload(pod),
            reason: "Unplaceable",
            text: Matter::Pending(cause),
        };
        self.candidate(subject, id_of(&cause.cause), PENDING_DELAY)
    }

    fn candidate(
        &self,
        subject: Subject<'a>,
        detail: u64,
        delay: Duration,
    ) -> Option<Candidate<'a, Subject<'a>>> {
        let namespace = match subject.object {
            Object::Workload(workload) => &workload.namespace,
            Object::Pod(namespace, _) => namespace,
            Object::Node(_) => "the nodes",
            Object::Policy(_) => "the policy",
        };
        Some(Candidate {
            id: id_of((self.regarding(&subject.object)?.uid, subject.reason, detail)),
            namespace,
            delay,
            subject,
        })
    }

    fn regarding(&self, object: &Object<'_>) -> Option<ObjectReference> {
        match *object {
            Object::Workload(workload) => self.cluster.workload(workload),
            Object::Pod(namespace, name) => {
                self.cluster.object(&SnapshotKind::Known(ObjectKind::Pod), Some(namespace), name)
            }
            Object::Node(name) => {
                self.cluster.object(&SnapshotKind::Known(ObjectKind::Node), None, name)
            }
            Object::Policy(config_map) => Some(config_map.clone()),
        }
    }

    pub fn event(
        &self,
        Candidate { id, subject, .. }: Candidate<'_, Subject<'_>>,
    ) -> Option<WantedEvent> {
        let note = match subject.text {
            Matter::Pending(PendingCause { cause, advice }) => {
                format!("{cause} {advice}").trim_end().to_owned()
            }
            Matter::Finding(finding) => self.describe(finding),
        };
        Some(WantedEvent {
            id,
            regarding: self.regarding(&subject.object)?,
            reason: subject.reason,
            note,
        })
    }

    fn describe(&self, AuditFinding { message, pods, fixes, .. }: &AuditFinding) -> String {
        let mut note = message.clone();
        if !pods.is_empty() {
            note += &format!(" Pods: {}.", short_list(pods.iter().map(|pod| Text::from(&**pod))));
        }
        if !self.is_enforced {
            note += " Parts of the policy are not enforced yet.";
        }
        if let Some(Fix { action, method }) = fixes.first() {
            note += &format!(" Fix: {action}");
            if let Some(FixMethod::Command(command)) = method
                && command.len() <= MAX_COMMAND_BYTES
            {
                note += &format!(" {command}");
            }
        }
        note
    }
}
