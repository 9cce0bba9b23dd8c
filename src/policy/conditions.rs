//! The fields of a `route` or `allow` rule, each as a condition on a pod.
//!
//! Whatever gives a condition its meaning matches on [`Condition`] with no wildcard arm, so a new
//! variant does not compile until validation, matching, the index and the match conditions handle it.

use k8s_openapi::jiff::Timestamp;

use super::NamePatterns;
use crate::api::LabelSelector;

/// One field of a rule.
#[derive(Clone, Debug)]
pub enum Condition {
    Namespaces(NamePatterns),
    NamespaceSelector(LabelSelector),
    ServiceAccounts(NamePatterns),
    PodSelector(LabelSelector),
    Resources(NamePatterns),
    DeviceClasses(NamePatterns),
    Users(NamePatterns),
    Groups(NamePatterns),
    /// It holds before this moment.
    Expires(Timestamp),
}

/// What a condition is written with.
pub enum ConditionValue<'c> {
    Names(&'c NamePatterns),
    Selector(&'c LabelSelector),
    Moment(Timestamp),
}

/// Where the value that a condition tests comes from. That decides who can forge it, and so in
/// which kind of rule it may stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionInput {
    /// The pod's namespace, which a tenant cannot choose.
    Namespace,
    /// An identity that means something within one namespace only.
    ServiceAccount,
    /// Something that any author can write into a pod at no cost.
    PodField,
    /// Something that the pod asks for, which a quota can limit.
    ResourceRequest,
    /// Whoever sends the pod. `admission::admitted_for` records that on the pod.
    User,
    /// The time of the request.
    Clock,
}

impl Condition {
    /// The key that it is written under.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Namespaces(_) => "namespaces",
            Self::NamespaceSelector(_) => "namespaceSelector",
            Self::ServiceAccounts(_) => "serviceAccounts",
            Self::PodSelector(_) => "podSelector",
            Self::Resources(_) => "resources",
            Self::DeviceClasses(_) => "deviceClasses",
            Self::Users(_) => "users",
            Self::Groups(_) => "groups",
            Self::Expires(_) => "expires",
        }
    }

    pub fn input(&self) -> ConditionInput {
        match self {
            Self::Namespaces(_) | Self::NamespaceSelector(_) => ConditionInput::Namespace,
            Self::ServiceAccounts(_) => ConditionInput::ServiceAccount,
            Self::PodSelector(_) => ConditionInput::PodField,
            Self::Resources(_) | Self::DeviceClasses(_) => ConditionInput::ResourceRequest,
            Self::Users(_) | Self::Groups(_) => ConditionInput::User,
            Self::Expires(_) => ConditionInput::Clock,
        }
    }

    /// Whether it surely holds wherever `other` does.
    pub fn follows_from(&self, other: &Self) -> bool {
        self.key() == other.key()
            && match (self.value(), other.value()) {
                (ConditionValue::Names(own), ConditionValue::Names(other)) => own.covers(other),
                (ConditionValue::Selector(own), ConditionValue::Selector(other)) => {
                    own.covers(other)
                }
                (ConditionValue::Moment(own), ConditionValue::Moment(other)) => own >= other,
                _ => false,
            }
    }

    pub fn value(&self) -> ConditionValue<'_> {
        match self {
            Self::Namespaces(names)
            | Self::ServiceAccounts(names)
            | Self::Resources(names)
            | Self::DeviceClasses(names)
            | Self::Users(names)
            | Self::Groups(names) => ConditionValue::Names(names),
            Self::NamespaceSelector(selector) | Self::PodSelector(selector) => {
                ConditionValue::Selector(selector)
            }
            Self::Expires(moment) => ConditionValue::Moment(*moment),
        }
    }

    /// Whether testing it takes another object from the cluster, which may not be there.
    pub fn needs_lookup(&self) -> bool {
        match self {
            Self::NamespaceSelector(_) | Self::DeviceClasses(_) => true,
            Self::Namespaces(_)
            | Self::ServiceAccounts(_)
            | Self::PodSelector(_)
            | Self::Resources(_)
            | Self::Users(_)
            | Self::Groups(_)
            | Self::Expires(_) => false,
        }
    }
}
