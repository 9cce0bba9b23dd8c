//! The parts of a request that rules read, and the CEL that tests each against a set of names.
//!
//! Every loop has a limit on its items, far above what real pods have. A request that is past one
//! is not examined, and goes to poolguard.

use super::cel::{self, Approximation, Cel, literal};
use super::name_set::{NameSet, Subject};

const LABELS: &str = "object.metadata.?labels.orValue({})";
const GROUPS: &str = "request.userInfo.?groups.orValue([])";
const REQUESTS: &str = "c.?resources.?requests.orValue({})";
/// The API server has copied each container's limits to its missing requests, but perhaps not the
/// pod's own. So those requests and limits stand in the list as two more containers.
const CONTAINERS: &str = "object.spec.containers + object.spec.?initContainers.orValue([]) + \
    (has(object.spec.resources) \
    ? [object.spec, dyn({'resources': {'requests': object.spec.resources.?limits.orValue({})}})] : [])";

const MAX_CONTAINERS: usize = 64;
const MAX_RESOURCES_PER_CONTAINER: usize = 8;
const MAX_LABELS: usize = 128;
const MAX_GROUPS: usize = 256;
/// A key, `=` and a value.
const MAX_LABEL_LENGTH: usize = 317 + 1 + 63;

/// In the order in which a rule tests them, which is cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum CelField<'p> {
    Namespace,
    ServiceAccount,
    User,
    /// Whether the pod has a resource claim. Its names are not read.
    Claim,
    /// The value of the label with this key.
    Label(&'p str),
    /// The key of any label.
    LabelKey,
    /// Any label, as `key=value`.
    LabelPair,
    /// The key of any label that an update changes. Given a glob, any label counts.
    ChangedLabelKey,
    Group,
    Resource,
}

impl CelField<'_> {
    pub fn subject(self) -> Subject {
        let (max_count, max_length, may_be_longer) = match self {
            Self::Namespace | Self::Label(_) | Self::Claim | Self::ChangedLabelKey => {
                (1, 63, false)
            }
            Self::ServiceAccount => (1, 253, false),
            Self::User => (1, 256, true),
            Self::LabelKey => (MAX_LABELS, 96, true),
            Self::LabelPair => (MAX_LABELS, MAX_LABEL_LENGTH, false),
            Self::Group => (MAX_GROUPS, 96, true),
            Self::Resource => (MAX_CONTAINERS * MAX_RESOURCES_PER_CONTAINER, 48, true),
        };
        let common: &[&str] =
            if self == Self::Resource { &["cpu", "memory", "ephemeral-storage"] } else { &[] };
        Subject { max_count, max_length, may_be_longer, common }
    }

    /// Whether the field has one of the names.
    pub fn to_cel(self, names: &NameSet<'_>, errs: Approximation) -> Cel {
        let is_named = |value: &str| names.to_cel(value, self.subject(), errs);
        let any_in = |collection, max_items, item, condition| {
            Cel::exists(collection, max_items, item, condition).up_to(collection, max_items, errs)
        };
        match self {
            Self::Namespace => is_named("request.namespace"),
            Self::ServiceAccount => is_named("object.spec.?serviceAccountName.orValue('default')"),
            Self::User => is_named("request.userInfo.?username.orValue('')"),
            Self::Claim => Cel::new("has(object.spec.resourceClaims)"),
            Self::Label(key) => {
                let label = format!("object.metadata.?labels[?{}]", literal(key));
                if names.is_everything() {
                    Cel::new(format!("{label}.hasValue()"))
                } else {
                    // No label can hold a slash.
                    is_named(&format!("{label}.orValue('/')"))
                }
            }
            Self::LabelKey => any_in(LABELS, MAX_LABELS, "k", is_named("k")),
            Self::LabelPair => {
                // Joining strings costs as much as matching the result, and it is done twice.
                let is_listed = is_named("(k + '=' + object.metadata.labels[k])")
                    .plus_cost(2 * cel::match_cost(MAX_LABEL_LENGTH, 1));
                any_in(LABELS, MAX_LABELS, "k", is_listed)
            }
            Self::ChangedLabelKey if names.has_globs() => Cel::Constant(true),
            Self::ChangedLabelKey => Cel::exists_among(
                &Vec::from_iter(names.iter()),
                "k",
                Cel::new("object.metadata.?labels[?k] != oldObject.metadata.?labels[?k]"),
            ),
            Self::Group => any_in(GROUPS, MAX_GROUPS, "g", is_named("g")),
            Self::Resource => {
                let in_container =
                    any_in(REQUESTS, MAX_RESOURCES_PER_CONTAINER, "r", is_named("r"));
                let in_pod = any_in("containers", MAX_CONTAINERS, "c", in_container);
                // A pod with no containers is invalid, and should hear that from the API server.
                Cel::all([
                    Cel::new("object.spec.containers != null"),
                    Cel::bind("containers", CONTAINERS, in_pod),
                ])
            }
        }
    }
}
